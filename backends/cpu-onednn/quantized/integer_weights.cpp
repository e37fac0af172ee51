// Integer tiles that multiply pairs of int16, compiled for each kind of processor.
#include "quantized/integer_weights.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantized/integer_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;

using WordTag = hn::RebindToSigned<Tag>;
using Words = hn::Vec<WordTag>;
constexpr WordTag words;
constexpr hn::Repartition<std::int16_t, Tag> pairs;
constexpr hn::Rebind<std::int8_t, decltype(pairs)> bytes;

HWY_INLINE Words broadcast_word(const float* word) { return hn::BitCast(words, hn::Set(tag, *word)); }

/// Adds in place, here and now. Left to itself, GCC does all of a tile's multiplications first and spills them.
HWY_INLINE void accumulate(Words& sum, Words term) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
#else
  sum = hn::Add(sum, term);
#endif
}

/// A panel holds, for each two steps of the depth, the two int8 of one column after another.
class IntegerWeights final : public Weights {
 public:
  IntegerWeights(const ConstantMatrix& matrix, std::vector<float> scales, std::vector<std::int32_t> zero_points,
                 WeightMemory& memory)
      : pairs_(divide_up<std::int64_t>(matrix.depth, 2)),
        buffer_(memory.allocate(2 * pairs_ * round_up(matrix.columns, width))),
        scales_(std::move(scales)),
        zero_points_(std::move(zero_points)) {
    // Moving codes and zero points by the same amount makes uint8 fit int8.
    const int shift = matrix.tensor.dtype() == DType::uint8 ? 128 : 0;
    for (std::int32_t& zero_point : zero_points_) {
      zero_point -= shift;
    }
    scales_.resize(round_up(matrix.columns, width));
    zero_points_.resize(scales_.size());
    consume_in_slabs(matrix, [&](const Slab& slab) {
      if (matrix.is_transposed) {
        pack(slab, 1, matrix.depth, static_cast<std::byte>(shift));
      } else {
        pack(slab, matrix.columns, 1, static_cast<std::byte>(shift));
      }
    });
  }

  void multiply(const Product& product, std::int64_t first_column) const override {
    constexpr int streams = 4;
    std::int64_t column = 0;
    for (; product.rows == 1 && column + (streams - 1) * width < product.columns; column += streams * width) {
      multiply_tile<1, streams>(product, 0, column, first_column + column, 16 * cache_line);
    }
    for (; column < product.columns; column += width) {
      for_each_height(product.rows, [&](auto rows, std::int64_t first, std::int64_t last) {
        for (std::int64_t row = first; row < last; row += rows()) {
          multiply_tile<rows(), 1>(product, row, column, first_column + column, 2 * pairs_ * width);
        }
      });
    }
  }

 private:
  std::byte* panel(std::int64_t column) const { return buffer_.get() + 2 * pairs_ * column; }

  HWY_INLINE void pack(const Slab& slab, std::int64_t row_stride, std::int64_t column_stride, std::byte flip) const {
    constexpr std::int64_t band = 32;
    for (std::int64_t top = 0; top < slab.rows; top += band) {
      for (std::int64_t left = 0; left < slab.columns; left += width) {
        const std::int64_t columns = std::min(width, slab.columns - left);
        for (std::int64_t row = top; row < std::min(slab.rows, top + band); row += 2) {
          const std::byte* const HWY_RESTRICT even = slab.data + row * row_stride + left * column_stride;
          // Past the last row the input is zero, so any weight will do.
          const std::byte* const HWY_RESTRICT odd = row + 1 < slab.rows ? even + row_stride : even;
          std::byte* const HWY_RESTRICT target = panel(slab.first_column + left) + (slab.first_row + row) * width;
          for (std::int64_t column = 0; column < columns; ++column) {
            target[2 * column] = even[column * column_stride] ^ flip;
            target[2 * column + 1] = odd[column * column_stride] ^ flip;
          }
        }
      }
    }
  }

  /// `column` counts within the product, and `weight_column` within the matrix. It prefetches `distance` bytes ahead.
  template <int Rows, int Streams>
  HWY_NOINLINE HWY_FLATTEN void multiply_tile(const Product& product, std::int64_t row, std::int64_t column,
                                              std::int64_t weight_column, std::int64_t distance) const {
    constexpr int vectors = Streams * panel_vectors;
    const std::int64_t left_stride = product.left_stride;
    const std::int64_t panel_stride = 2 * pairs_ * width;
    const float* left = product.left + row * left_stride;
    const auto* right = reinterpret_cast<const std::int8_t*>(panel(weight_column));
    Sums<Rows, vectors, Words> sums;
    clear(sums);
    for (const float* const end = left + pairs_; left != end; ++left, right += 2 * width) {
      std::array<hn::Vec<decltype(pairs)>, vectors> weights;
#pragma GCC unroll 16
      for (int vector = 0; vector < vectors; ++vector) {
        const std::int8_t* source = right + vector / panel_vectors * panel_stride + vector % panel_vectors * 2 * lanes;
        if (vector % panel_vectors == 0) {
          prefetch<2>(address_of(source) + distance);
        }
        weights[vector] = hn::PromoteTo(pairs, hn::Load(bytes, source));
      }
#pragma GCC unroll 16
      for (int index = 0; index < Rows; ++index) {
        const auto factors = hn::BitCast(pairs, broadcast_word(left + index * left_stride));
#pragma GCC unroll 16
        for (int vector = 0; vector < vectors; ++vector) {
          accumulate(sums[index][vector], hn::WidenMulPairwiseAdd(words, factors, weights[vector]));
        }
      }
    }
    Sums<Rows, vectors> results;
#pragma GCC unroll 16
    for (int index = 0; index < Rows; ++index) {
#pragma GCC unroll 16
      for (int vector = 0; vector < vectors; ++vector) {
        const std::int64_t first = weight_column + vector * lanes;
        const Words excess =
            hn::Mul(broadcast_word(left + index * left_stride), hn::LoadU(words, &zero_points_[first]));
        results[index][vector] =
            hn::Mul(hn::ConvertTo(tag, hn::Sub(sums[index][vector], excess)), hn::LoadU(tag, &scales_[first]));
      }
    }
    store(product, row, column, results);
  }

  std::int64_t pairs_;
  WeightBuffer buffer_;
  std::vector<float> scales_;
  std::vector<std::int32_t> zero_points_;
};

std::unique_ptr<Weights> pack_integers(const ConstantMatrix& matrix, std::vector<float> scales,
                                       std::vector<std::int32_t> zero_points, WeightMemory& memory) {
  return std::make_unique<IntegerWeights>(matrix, std::move(scales), std::move(zero_points), memory);
}

/// `centred(index)` gives the value at a position of the input.
template <typename Centred>
HWY_INLINE void fill_rows(std::int64_t rows, CentredRows target, const Centred& centred) {
  const std::int64_t stride = CentredRows::stride(target.depth);
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* const HWY_RESTRICT values = reinterpret_cast<std::byte*>(target.words + row * stride);
    std::memset(values + 4 * (stride - 2), 0, 4);
    std::uint32_t sum = 0;
    for (std::int64_t index = 0; index < target.depth; ++index) {
      const auto value = static_cast<std::int16_t>(centred(row * target.depth + index));
      std::memcpy(values + 2 * index, &value, sizeof value);
      sum += value;
    }
    std::memcpy(values + 4 * (stride - 1), &sum, sizeof sum);
  }
}

HWY_FLATTEN void fill_from_codes(const std::uint8_t* codes, bool is_signed, std::uint8_t zero_point, std::int64_t rows,
                                 CentredRows target) {
  const int shift = is_signed ? 128 : 0;
  fill_rows(rows, target, [=](std::int64_t index) { return (codes[index] ^ shift) - (zero_point ^ shift); });
}

HWY_FLATTEN void fill_from_multiples(const float* values, float step, std::int64_t rows, CentredRows target) {
  // The quotient is within rounding of an integer above -256, so that truncating this sum finds it.
  const float inverse = 1 / step;
  fill_rows(rows, target, [=](std::int64_t index) { return static_cast<int>(values[index] * inverse + 256.5F) - 256; });
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(pack_integers);
HWY_EXPORT(fill_from_codes);
HWY_EXPORT(fill_from_multiples);

void centre_codes(const std::uint8_t* codes, bool is_signed, std::uint8_t zero_point, std::int64_t rows,
                  CentredRows target) {
  HWY_DYNAMIC_DISPATCH(fill_from_codes)(codes, is_signed, zero_point, rows, target);
}

void centre_multiples(const float* values, float step, std::int64_t rows, CentredRows target) {
  HWY_DYNAMIC_DISPATCH(fill_from_multiples)(values, step, rows, target);
}

std::unique_ptr<Weights> pack_integer_weights(const ConstantMatrix& matrix, std::vector<float> scales,
                                              std::vector<std::int32_t> zero_points, WeightMemory& memory) {
  return HWY_DYNAMIC_DISPATCH(pack_integers)(matrix, std::move(scales), std::move(zero_points), memory);
}

}  // namespace tenon::cpu
#endif
