// One row decodes the weights in registers. More rows share a slab that is decoded into the cache.
#include "quantized/block_weights.hpp"

#include <algorithm>
#include <numeric>

#include "matmul/packing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantized/block_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;

constexpr hn::RebindToSigned<Tag> words;
using Words = hn::Vec<hn::RebindToSigned<Tag>>;

/// Whether a row may be multiplied before the zero point is taken off. An infinity would then cancel to NaN, and an
/// outlier would swamp the other terms even where its weight is zero.
bool has_narrow_range(const float* row, std::int64_t depth) {
  Vector sums = hn::Zero(tag);
  for (std::int64_t index = 0; index < depth; index += lanes) {
    sums = hn::Add(sums, hn::Abs(hn::LoadU(tag, row + index)));
  }
  return hn::ReduceSum(tag, sums) < std::min(0x1p100F, 0x1p14F * hn::ReduceMin(tag, sums));
}

/// Codes, scales and zero points are each packed in panels, with the codes of a column in 32-bit words.
template <int Bits>
class BlockWeights final : public Weights {
 public:
  BlockWeights(const BlockMatrix& matrix, kit::Host host)
      : block_(matrix.block), blocks_(divide_up(matrix.depth, block_)), words_(blocks_ * block_ / per_word) {
    const auto pack = [&](const void* source, std::int64_t depth) {
      WeightBuffer buffer = allocate_weights(packed_size(depth, matrix.columns) * sizeof(float));
      const MatrixView view{static_cast<const std::byte*>(source), 1, depth};
      host.parallel_ranges(divide_up(matrix.columns, width), 16, [&](std::int64_t begin, std::int64_t end, int) {
        pack_panels(view.from(0, begin * width), depth, std::min(matrix.columns, end * width) - begin * width,
                    reinterpret_cast<float*>(buffer.get()) + begin * width * depth, width * depth);
      });
      return buffer;
    };
    codes_ = pack(matrix.codes, words_);
    scales_ = pack(matrix.scales.data(), blocks_);
    zero_points_ = matrix.zero_points.empty() ? nullptr : pack(matrix.zero_points.data(), blocks_);
  }

  void multiply(const Product& product, std::int64_t first_column) const override {
    if (product.rows > 2 || product.depth % block_ != 0 || blocks_ > most_blocks) {
      multiply_slabs(product, first_column);
      return;
    }
    for (std::int64_t row = 0; row < product.rows; ++row) {
      const Product part = product.row_range(row, 1);
      if (has_narrow_range(part.left, part.depth)) {
        multiply_row(part, first_column);
      } else {
        multiply_slabs(part, first_column);
      }
    }
  }

 private:
  static constexpr int per_word = 32 / Bits;
  static constexpr int per_half = per_word / 2;
  static constexpr int mask = (1 << Bits) - 1;
  static constexpr std::int64_t most_blocks = 2048;
  static constexpr std::int64_t slab_depth = width <= 16 ? 2 * largest_block : largest_block;

  const std::int32_t* codes(std::int64_t column, std::int64_t block) const {
    return reinterpret_cast<const std::int32_t*>(codes_.get()) + column * words_ + block * block_ / per_word * width;
  }

  HWY_INLINE Vector parameter(const WeightBuffer& buffer, std::int64_t column, std::int64_t block, int vector) const {
    return hn::Load(tag,
                    reinterpret_cast<const float*>(buffer.get()) + column * blocks_ + block * width + vector * lanes);
  }

  HWY_INLINE Vector zero_point(std::int64_t column, std::int64_t block, int vector) const {
    return zero_points_ ? parameter(zero_points_, column, block, vector) : hn::Set(tag, 1 << (Bits - 1));
  }

  /// The sum over a block of input times code. A code is masked where it lies in its half of a word, which spares a
  /// shift: each place has its own sum, and those are scaled at the end.
  HWY_INLINE Vector block_product(const float* left, const std::int32_t* source) const {
    Sums<2, per_half> sums;
    clear(sums);
    for (const float* const end = left + block_; left != end; left += per_word, source += width) {
      prefetch<1>(address_of(source) + 16 * cache_line);
      const Words both = hn::Load(words, source);
#pragma GCC unroll 16
      for (int index = 0; index < per_word; ++index) {
        const int place = index % per_half;
        const Words half = index < per_half ? both : hn::ShiftRight<16>(both);
        const Vector code = hn::ConvertTo(tag, hn::And(half, hn::Set(words, mask << (place * Bits))));
        Vector& sum = sums[Bits == 4 ? 0 : index / per_half][place];
        sum = hn::MulAdd(code, hn::Set(tag, left[index]), sum);
      }
    }
    Vector total = hn::Zero(tag);
#pragma GCC unroll 16
    for (int place = per_half - 1; place >= 0; --place) {
      const Vector sum = Bits == 4 ? sums[0][place] : hn::Add(sums[0][place], sums[1][place]);
      total = place == per_half - 1 ? sum : hn::MulAdd(total, hn::Set(tag, 1.0F / (1 << Bits)), sum);
    }
    return total;
  }

  HWY_FLATTEN void multiply_row(const Product& product, std::int64_t first_column) const {
    std::array<float, most_blocks> input_sums;
    for (std::int64_t block = 0; block < blocks_; ++block) {
      Vector sum = hn::Zero(tag);
      for (std::int64_t index = 0; index < block_; index += lanes) {
        sum = hn::Add(sum, hn::LoadU(tag, product.left + block * block_ + index));
      }
      input_sums[block] = hn::ReduceSum(tag, sum);
    }
    for (std::int64_t offset = 0; offset < product.columns; offset += width) {
      const std::int64_t column = first_column + offset;
      Sums<1, panel_vectors> totals;
      clear(totals);
      for (std::int64_t block = 0; block < blocks_; ++block) {
#pragma GCC unroll 16
        for (int vector = 0; vector < panel_vectors; ++vector) {
          const Vector sum = block_product(product.left + block * block_, codes(column, block) + vector * lanes);
          const Vector centred = hn::NegMulAdd(zero_point(column, block, vector), hn::Set(tag, input_sums[block]), sum);
          totals[0][vector] = hn::MulAdd(centred, parameter(scales_, column, block, vector), totals[0][vector]);
        }
      }
      store(product, 0, offset, totals);
    }
  }

  void decode(std::int64_t column, std::int64_t block, float* target) const {
    for (int vector = 0; vector < panel_vectors; ++vector) {
      const Vector scale = parameter(scales_, column, block, vector);
      const Vector zero = zero_point(column, block, vector);
      const std::int32_t* source = codes(column, block) + vector * lanes;
      for (std::int64_t row = 0, rows = block_; row < rows; row += per_word, source += width) {
        prefetch<2>(address_of(source) + width * words_ * sizeof(std::int32_t));
        const Words all = hn::Load(words, source);
#pragma GCC unroll 16
        for (int index = 0; index < per_word; ++index) {
          const Vector code = hn::ConvertTo(tag, hn::And(hn::ShiftRightSame(all, index * Bits), hn::Set(words, mask)));
          hn::Store(hn::Mul(hn::Sub(code, zero), scale), tag, target + (row + index) * width + vector * lanes);
        }
      }
    }
  }

  void multiply_slabs(const Product& product, std::int64_t first_column) const {
    alignas(cache_line) std::array<float, slab_depth * width> panel;
    for (std::int64_t first = 0; first < product.depth; first += slab_depth) {
      const Product slab = product.depth_range(first, std::min(slab_depth, product.depth - first));
      for (std::int64_t offset = 0; offset < product.columns; offset += width) {
        for (std::int64_t row = 0; row < slab.depth; row += block_) {
          decode(first_column + offset, (first + row) / block_, panel.data() + row * width);
        }
        multiply_panels(slab.column_range(offset, std::min(width, product.columns - offset)), {panel.data(), 0, width});
      }
    }
  }

  std::int64_t block_;
  std::int64_t blocks_;
  std::int64_t words_;  ///< In one column.
  WeightBuffer codes_;
  WeightBuffer scales_;
  WeightBuffer zero_points_;
};

std::unique_ptr<Weights> pack_blocks(const BlockMatrix& matrix, kit::Host host) {
  if (matrix.bits == 4) {
    return std::make_unique<BlockWeights<4>>(matrix, host);
  }
  return std::make_unique<BlockWeights<8>>(matrix, host);
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(pack_blocks);

std::unique_ptr<Weights> pack_block_weights(const BlockMatrix& matrix, kit::Host host) {
  return HWY_DYNAMIC_DISPATCH(pack_blocks)(matrix, host);
}

}  // namespace tenon::cpu
#endif
