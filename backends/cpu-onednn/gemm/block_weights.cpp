// One row dequantizes the weights in registers. More rows share a slab that is dequantized into the cache.
#include "gemm/block_weights.hpp"

#include <algorithm>

#include "gemm/packing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/block_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)

/// Whether a row may be multiplied before the zero point is taken off. An infinity would then cancel to NaN, and an
/// outlier would swamp the other terms even where its weight is zero.
bool has_narrow_range(const float* row, std::int64_t depth) {
  Vector sums = hn::Zero(Floats());
  for (std::int64_t index = 0; index < depth; index += lanes) {
    sums = hn::Add(sums, hn::Abs(hn::LoadU(Floats(), row + index)));
  }
  return hn::ReduceSum(Floats(), sums) < std::min(0x1p100F, 0x1p14F * hn::ReduceMin(Floats(), sums));
}

/// Integers, scales and zero points are each packed in panels, with the integers of a column in 32-bit words.
template <int Bits>
class BlockWeights final : public Weights {
 public:
  BlockWeights(const BlockMatrix& matrix, kit::Host host)
      : block_(matrix.block), blocks_(matrix.blocks()), words_(blocks_ * block_ / per_word) {
    const auto pack = [&](const void* source, std::int64_t depth) {
      WeightBuffer buffer = allocate_weights(packed_size(depth, matrix.columns) * sizeof(float));
      const MatrixView view{static_cast<const std::byte*>(source), 1, depth};
      host.parallel_ranges(divide_up(matrix.columns, panel_width), 16, [&](std::int64_t begin, std::int64_t end, int) {
        pack_panels(view.from(0, begin * panel_width), depth,
                    std::min(matrix.columns, end * panel_width) - begin * panel_width,
                    reinterpret_cast<float*>(buffer.get()) + begin * panel_width * depth, panel_width * depth);
      });
      return buffer;
    };
    integers_ = pack(matrix.integers, words_);
    scales_ = pack(matrix.scales.data(), blocks_);
    zero_points_ = matrix.zero_points.empty() ? nullptr : pack(matrix.zero_points.data(), blocks_);
  }

  void multiply(const Gemm& gemm, std::int64_t first_column) const override {
    if (gemm.rows > 2 || gemm.depth % block_ != 0 || blocks_ > most_blocks) {
      multiply_slabs(gemm, first_column);
      return;
    }
    for (std::int64_t row = 0; row < gemm.rows; ++row) {
      const Gemm part = gemm.row_range(row, 1);
      if (has_narrow_range(part.left.floats(), part.depth)) {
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
  static constexpr std::int64_t slab_depth = panel_width <= 16 ? 2 * largest_block : largest_block;

  const std::int32_t* integers(std::int64_t column, std::int64_t block) const {
    return reinterpret_cast<const std::int32_t*>(integers_.get()) + column * words_ +
           block * block_ / per_word * panel_width;
  }

  HWY_INLINE Vector parameter(const WeightBuffer& buffer, std::int64_t column, std::int64_t block, int vector) const {
    return hn::Load(Floats(), reinterpret_cast<const float*>(buffer.get()) + column * blocks_ + block * panel_width +
                                  vector * lanes);
  }

  HWY_INLINE Vector zero_point(std::int64_t column, std::int64_t block, int vector) const {
    return zero_points_ ? parameter(zero_points_, column, block, vector) : hn::Set(Floats(), 1 << (Bits - 1));
  }

  /// The sum over a block of input times integer. An integer is masked where it lies in its half of a word, which
  /// spares a shift: each place has its own sum, and those are scaled at the end.
  HWY_INLINE Vector block_dot(const float* left, const std::int32_t* source) const {
    Sums<2, per_half> sums;
    for (const float* const end = left + block_; left != end; left += per_word, source += panel_width) {
      prefetch<1>(address_of(source) + 16 * cache_line);
      const auto both = hn::Load(Words(), source);
      TENON_UNROLL
      for (int index = 0; index < per_word; ++index) {
        const int place = index % per_half;
        const auto half = index < per_half ? both : hn::ShiftRight<16>(both);
        const Vector integer = hn::ConvertTo(Floats(), hn::And(half, hn::Set(Words(), mask << (place * Bits))));
        Vector& sum = sums.at[Bits == 4 ? 0 : index / per_half][place];
        sum = hn::MulAdd(integer, hn::Set(Floats(), left[index]), sum);
      }
    }
    Vector total = hn::Zero(Floats());
    TENON_UNROLL
    for (int place = per_half - 1; place >= 0; --place) {
      const Vector sum = Bits == 4 ? sums.at[0][place] : hn::Add(sums.at[0][place], sums.at[1][place]);
      total = place == per_half - 1 ? sum : hn::MulAdd(total, hn::Set(Floats(), 1.0F / (1 << Bits)), sum);
    }
    return total;
  }

  HWY_FLATTEN void multiply_row(const Gemm& gemm, std::int64_t first_column) const {
    std::array<float, most_blocks> input_sums;
    for (std::int64_t block = 0; block < blocks_; ++block) {
      Vector sum = hn::Zero(Floats());
      for (std::int64_t index = 0; index < block_; index += lanes) {
        sum = hn::Add(sum, hn::LoadU(Floats(), gemm.left.floats() + block * block_ + index));
      }
      input_sums[block] = hn::ReduceSum(Floats(), sum);
    }
    for (std::int64_t offset = 0; offset < gemm.columns; offset += panel_width) {
      const std::int64_t column = first_column + offset;
      Sums<1, 1> totals[panel_vectors];
      for (std::int64_t block = 0; block < blocks_; ++block) {
        TENON_UNROLL
        for (int vector = 0; vector < panel_vectors; ++vector) {
          const Vector sum = block_dot(gemm.left.floats() + block * block_, integers(column, block) + vector * lanes);
          const Vector centred =
              hn::NegMulAdd(zero_point(column, block, vector), hn::Set(Floats(), input_sums[block]), sum);
          totals[vector].at[0][0] =
              hn::MulAdd(centred, parameter(scales_, column, block, vector), totals[vector].at[0][0]);
        }
      }
      TENON_UNROLL
      for (int vector = 0; vector < panel_vectors; ++vector) {
        if (const std::int64_t first = offset + vector * lanes; first < gemm.columns) {
          store_tile(gemm, 0, first, totals[vector],
                     [&](int /*vector*/) HWY_ATTR { return hn::Set(Floats(), gemm.scale); });
        }
      }
    }
  }

  void dequantize(std::int64_t column, std::int64_t block, float* target) const {
    for (int vector = 0; vector < panel_vectors; ++vector) {
      const Vector scale = parameter(scales_, column, block, vector);
      const Vector zero = zero_point(column, block, vector);
      const std::int32_t* source = integers(column, block) + vector * lanes;
      for (std::int64_t row = 0, rows = block_; row < rows; row += per_word, source += panel_width) {
        prefetch<2>(address_of(source) + panel_width * words_ * sizeof(std::int32_t));
        const auto all = hn::Load(Words(), source);
        TENON_UNROLL
        for (int index = 0; index < per_word; ++index) {
          const Vector integer =
              hn::ConvertTo(Floats(), hn::And(hn::ShiftRightSame(all, index * Bits), hn::Set(Words(), mask)));
          hn::Store(hn::Mul(hn::Sub(integer, zero), scale), Floats(),
                    target + (row + index) * panel_width + vector * lanes);
        }
      }
    }
  }

  void multiply_slabs(const Gemm& gemm, std::int64_t first_column) const {
    alignas(cache_line) std::array<float, slab_depth * panel_width> panel;
    for (std::int64_t first = 0; first < gemm.depth; first += slab_depth) {
      Gemm slab = gemm.depth_range(first, std::min(slab_depth, gemm.depth - first));
      slab.is_right_cached = true;
      for (std::int64_t offset = 0; offset < gemm.columns; offset += panel_width) {
        for (std::int64_t row = 0; row < slab.depth; row += block_) {
          dequantize(first_column + offset, (first + row) / block_, panel.data() + row * panel_width);
        }
        multiply_panels(slab.column_range(offset, std::min(panel_width, gemm.columns - offset)),
                        packed_panels(panel.data(), slab.depth, panel_width));
      }
    }
  }

  std::int64_t block_;
  std::int64_t blocks_;
  std::int64_t words_;  ///< In one column.
  WeightBuffer integers_;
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
