// Integer tiles that multiply pairs of int16 or quads of bytes, compiled for each kind of processor.
#include "quantized/integer_weights.hpp"

#include <algorithm>
#include <cstring>

#include "codes/panels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantized/integer_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "codes/quads-inl.hpp"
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
constexpr hn::Repartition<std::uint8_t, Tag> quads;
constexpr hn::Repartition<std::int8_t, Tag> signed_quads;

HWY_INLINE Words broadcast_word(const float* word) { return hn::BitCast(words, hn::Set(tag, *word)); }

/// Adds in place, here and now. Left to itself, GCC does all of a tile's multiplications first and spills them.
HWY_INLINE void accumulate(Words& sum, Words term) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
#else
  sum = hn::Add(sum, term);
#endif
}

/// Writes int32 where the product's floats would go.
template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void store_sums(const Product& product, std::int64_t row, std::int64_t column,
                           const std::array<std::array<Words, Vectors>, Rows>& sums) {
#pragma GCC unroll 32
  for (std::size_t index = 0; index < Rows * Vectors; ++index) {
    const std::int64_t first = column + static_cast<std::int64_t>(index % Vectors) * lanes;
    if (first < product.columns) {
      float* const target = product.result + (row + index / Vectors) * product.result_stride + first;
      hn::StoreN(sums[index / Vectors][index % Vectors], words, reinterpret_cast<std::int32_t*>(target),
                 product.columns - first);
    }
  }
}

template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void store_scaled(const Product& product, std::int64_t row, std::int64_t column,
                             const std::array<std::array<Words, Vectors>, Rows>& sums, const float* scales) {
  Sums<Rows, Vectors> results;
#pragma GCC unroll 32
  for (std::size_t index = 0; index < Rows * Vectors; ++index) {
    results[index / Vectors][index % Vectors] = hn::Mul(hn::ConvertTo(tag, sums[index / Vectors][index % Vectors]),
                                                        hn::LoadU(tag, scales + index % Vectors * lanes));
  }
  store(product, row, column, results);
}

/// Moving codes and zero points by the same amount makes uint8 fit int8.
int shift_of(const ConstantMatrix& matrix) { return matrix.tensor.dtype() == DType::uint8 ? 128 : 0; }

/// A panel holds, for each term, the two or four int8 of one column after another.
template <Terms Kind>
class IntegerWeights final : public Weights {
 public:
  IntegerWeights(const ConstantMatrix& matrix, std::vector<float> scales, std::vector<std::int32_t> zero_points)
      : terms_(divide_up(matrix.depth, term_bytes)),
        sum_word_(CentredRows::sum_word(matrix.depth)),
        buffer_(allocate_weights(term_bytes * terms_ * round_up(matrix.columns, width))),
        scales_(std::move(scales)),
        zero_points_(std::move(zero_points)) {
    const int shift = shift_of(matrix);
    for (std::int32_t& zero_point : zero_points_) {
      zero_point -= shift;
    }
    zero_points_.resize(round_up(matrix.columns, width));
    scales_.resize(scales_.empty() ? 0 : zero_points_.size());
    consume_in_slabs(matrix, [&](const Slab& slab) {
      if (matrix.is_transposed) {
        pack(slab, 1, matrix.depth, static_cast<std::byte>(shift));
      } else {
        pack(slab, matrix.columns, 1, static_cast<std::byte>(shift));
      }
    });
    if constexpr (Kind == Terms::quads) {
      panels_.resize(divide_up(matrix.columns, width));
      matrix.node.host().parallel_ranges(std::ssize(panels_), 8, [&](std::int64_t begin, std::int64_t end, int) {
        for (std::int64_t index = begin; index < end; ++index) {
          const std::span packed(reinterpret_cast<float*>(panel(index * width)), terms_ * width);
          panels_[index] = tabulate_panel(Kind, quad_products::compiled, packed, terms_, width);
        }
      });
    }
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
          multiply_tile<rows(), 1>(product, row, column, first_column + column, term_bytes * terms_ * width);
        }
      });
    }
  }

 private:
  static constexpr auto term_bytes = static_cast<std::int64_t>(Kind);
  static constexpr bool may_spill = Kind == Terms::quads && quad_products::compiled == Quads::saturating;

  std::byte* panel(std::int64_t column) const { return buffer_.get() + term_bytes * terms_ * column; }

  HWY_INLINE void pack(const Slab& slab, std::int64_t row_stride, std::int64_t column_stride, std::byte flip) const {
    constexpr std::int64_t band = 32;
    for (std::int64_t top = 0; top < slab.rows; top += band) {
      for (std::int64_t left = 0; left < slab.columns; left += width) {
        const std::int64_t columns = std::min(width, slab.columns - left);
        for (std::int64_t row = top; row < std::min(slab.rows, top + band); row += term_bytes) {
          const std::byte* const HWY_RESTRICT source = slab.data + row * row_stride + left * column_stride;
          std::byte* const HWY_RESTRICT target = panel(slab.first_column + left) + (slab.first_row + row) * width;
          // Past the last row the input stands for zero, so any weight will do.
          const std::int64_t last = slab.rows - 1 - row;
          for (std::int64_t column = 0; column < columns; ++column) {
#pragma GCC unroll 4
            for (std::int64_t step = 0; step < term_bytes; ++step) {
              target[term_bytes * column + step] =
                  source[std::min(step, last) * row_stride + column * column_stride] ^ flip;
            }
          }
        }
      }
    }
  }

  static HWY_INLINE Words load_weights(const std::int8_t* source) {
    if constexpr (Kind == Terms::quads) {
      return hn::BitCast(words, hn::LoadU(signed_quads, source));
    } else {
      return hn::BitCast(words, hn::PromoteTo(pairs, hn::Load(bytes, source)));
    }
  }

  static HWY_INLINE void multiply_add(Words inputs, Words weights, Words& sum) {
    if constexpr (Kind == Terms::quads && quad_products::compiled == Quads::exact) {
      quad_products::add_exactly(sum, inputs, weights);
    } else if constexpr (Kind == Terms::quads) {
      const auto halves =
          hn::SatWidenMulPairwiseAdd(pairs, hn::BitCast(quads, inputs), hn::BitCast(signed_quads, weights));
      accumulate(sum, hn::WidenMulPairwiseAdd(words, halves, hn::Set(pairs, 1)));
    } else {
      accumulate(sum, hn::WidenMulPairwiseAdd(words, hn::BitCast(pairs, inputs), hn::BitCast(pairs, weights)));
    }
  }

  /// Adds one term of one panel to the sums from the vector `first` on.
  template <std::size_t Rows, std::size_t Vectors>
  static HWY_INLINE void add_term(const float* left, std::int64_t left_stride, const std::int8_t* right, int first,
                                  std::array<std::array<Words, Vectors>, Rows>& sums) {
    std::array<Words, panel_vectors> weights;
#pragma GCC unroll 16
    for (int vector = 0; vector < panel_vectors; ++vector) {
      weights[vector] = load_weights(right + vector * term_bytes * lanes);
    }
#pragma GCC unroll 16
    for (std::size_t row = 0; row < Rows; ++row) {
      const Words inputs = broadcast_word(left + row * left_stride);
#pragma GCC unroll 16
      for (int vector = 0; vector < panel_vectors; ++vector) {
        multiply_add(inputs, weights[vector], sums[row][first + vector]);
      }
    }
  }

  /// `column` counts within the product, and `weight_column` within the matrix. It prefetches `distance` bytes ahead.
  template <int Rows, int Streams>
  HWY_NOINLINE HWY_FLATTEN void multiply_tile(const Product& product, std::int64_t row, std::int64_t column,
                                              std::int64_t weight_column, std::int64_t distance) const {
    constexpr int vectors = Streams * panel_vectors;
    const std::int64_t left_stride = product.left_stride;
    const std::int64_t panel_stride = term_bytes * terms_ * width;
    const float* const row_start = product.left + row * left_stride;
    const float* left = row_start + (Kind == Terms::quads ? sum_word_ + 1 : 0);
    const auto* right = reinterpret_cast<const std::int8_t*>(panel(weight_column));
    Sums<Rows, vectors, Words> sums;
    clear(sums);
#pragma GCC unroll 16
    for (int stream = 0; stream < (may_spill ? Streams : 0); ++stream) {
      const CodePanel& tables = panels_[weight_column / width + stream];
      for (std::size_t index = 0; index < tables.spills.size(); ++index) {
        const auto* spilled = reinterpret_cast<const std::int8_t*>(&tables.spilled_words[index * width]);
        add_term(left + tables.spills[index].term, left_stride, spilled, stream * panel_vectors, sums);
      }
    }
    for (const float* const end = left + terms_; left != end; ++left, right += term_bytes * width) {
#pragma GCC unroll 16
      for (int stream = 0; stream < Streams; ++stream) {
        prefetch<2>(address_of(right + stream * panel_stride) + distance);
        add_term(left, left_stride, right + stream * panel_stride, stream * panel_vectors, sums);
      }
    }
#pragma GCC unroll 16
    for (int index = 0; index < Rows; ++index) {
#pragma GCC unroll 16
      for (int vector = 0; vector < vectors; ++vector) {
        const std::int64_t first = weight_column + vector * lanes;
        Words excess = hn::Mul(broadcast_word(row_start + index * left_stride + sum_word_),
                               hn::LoadU(words, &zero_points_[first]));
        if constexpr (Kind == Terms::quads) {
          const Words totals = hn::LoadU(words, &panels_[first / width].sums[first % width]);
          excess = hn::MulAdd(broadcast_word(left + index * left_stride), totals, excess);
        }
        sums[index][vector] = hn::Sub(sums[index][vector], excess);
      }
    }
    if (scales_.empty()) {
      store_sums(product, row, column, sums);
    } else {
      store_scaled(product, row, column, sums, &scales_[weight_column]);
    }
  }

  std::int64_t terms_;
  std::int64_t sum_word_;
  WeightBuffer buffer_;
  std::vector<CodePanel> panels_;
  std::vector<float> scales_;
  std::vector<std::int32_t> zero_points_;
};

/// Reads a corner of the matrix.
[[maybe_unused]] SpillSample sample_spills(const ConstantMatrix& matrix) {
  constexpr std::int64_t side = 128;
  const std::byte* data = matrix.node.constant_unaligned(matrix.tensor) + matrix.first_element;
  const auto weight = [&](std::int64_t row, std::int64_t column) {
    const std::byte code = data[matrix.is_transposed ? column * matrix.depth + row : row * matrix.columns + column];
    return static_cast<std::int8_t>(static_cast<int>(code) ^ shift_of(matrix));
  };
  SpillSample sample;
  for (std::int64_t row = 1; row < std::min(matrix.depth, side); row += 2) {
    for (std::int64_t column = 0; column < std::min(matrix.columns, side); ++column) {
      sample.add(weight(row - 1, column), weight(row, column));
    }
  }
  return sample;
}

std::unique_ptr<Weights> pack_integers(const ConstantMatrix& matrix, std::vector<float> scales,
                                       std::vector<std::int32_t> zero_points) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (sample_spills(matrix).suits(quad_products::available(), width)) {
    return std::make_unique<IntegerWeights<Terms::quads>>(matrix, std::move(scales), std::move(zero_points));
  }
#endif
  return std::make_unique<IntegerWeights<Terms::pairs>>(matrix, std::move(scales), std::move(zero_points));
}

/// `centred(index)` gives the value at a position of the input.
template <typename Centred>
HWY_INLINE void fill_rows(std::int64_t rows, CentredRows target, const Centred& centred) {
  const std::int64_t depth = target.depth;
  const std::int64_t stride = CentredRows::stride(depth);
  const std::int64_t sum_word = CentredRows::sum_word(depth);
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* const HWY_RESTRICT values = reinterpret_cast<std::byte*>(target.words + row * stride);
    std::memset(values + 4 * (sum_word - 1), 0, 4);
    std::uint32_t sum = 0;
    std::int16_t least = 0;
    for (std::int64_t index = 0; index < depth; ++index) {
      const auto value = static_cast<std::int16_t>(centred(row * depth + index));
      std::memcpy(values + 2 * index, &value, sizeof value);
      sum += value;
      least = std::min(least, value);
    }
    std::memcpy(values + 4 * sum_word, &sum, sizeof sum);

    // The values and zero span at most 255.
    const std::int32_t offset = -least;
    std::memset(values + 4 * (stride - 2), offset, 4);
    for (std::int64_t index = 0; index < depth; ++index) {
      std::int16_t value = 0;
      std::memcpy(&value, values + 2 * index, sizeof value);
      values[4 * (sum_word + 1) + index] = static_cast<std::byte>(value + offset);
    }
    std::memcpy(values + 4 * (stride - 1), &offset, sizeof offset);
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
                                              std::vector<std::int32_t> zero_points) {
  return HWY_DYNAMIC_DISPATCH(pack_integers)(matrix, std::move(scales), std::move(zero_points));
}

}  // namespace tenon::cpu
#endif
