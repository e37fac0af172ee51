// Floats times BlockPanels. One row dequantizes the weights in registers. More rows share a slab that is dequantized
// into the cache.
#include <algorithm>

#include "gemm/block_panels.hpp"
#include "gemm/block_weights.hpp"
#include "gemm/packing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/block_floats.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/block_panels-inl.hpp"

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

template <typename Tag>
HWY_INLINE hn::Vec<Tag> look_up(Tag tag, const kit::Codebook& codebook, Word codes) {
  if constexpr (hn::MaxLanes(tag) == 16) {
    return hn::TableLookupLanes(hn::LoadU(tag, codebook.data()), hn::IndicesFromVec(tag, codes));
  } else if constexpr (hn::MaxLanes(tag) == 8) {
    return hn::TwoTablesLookupLanes(tag, hn::LoadU(tag, codebook.data()), hn::LoadU(tag, &codebook[8]),
                                    hn::IndicesFromVec(tag, codes));
  } else {
    return hn::GatherIndex(tag, codebook.data(), codes);
  }
}

template <int Bits, bool HasCodebook = false>
class Dequantizer {
 public:
  explicit Dequantizer(const BlockPanels& right) : right_(right) {}

  void multiply(const Gemm& gemm, std::int64_t first_column) const {
    if (gemm.rows > 2 || gemm.depth % right_.block != 0 || right_.blocks > most_blocks) {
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
  static constexpr int per_byte = 8 / Bits;
  static constexpr int per_word = 32 / Bits;
  static constexpr int per_half = per_word / 2;
  static constexpr int mask = (1 << Bits) - 1;
  static constexpr std::int64_t most_blocks = 2048;
  static constexpr std::int64_t slab_depth = 2 * largest_block;

  /// The row, among a word's, of the integer that is at this place from its lowest bits up.
  static constexpr int row_at(int place) { return place % per_byte * 4 + place / per_byte; }

  HWY_INLINE Vector zero_point(const std::byte* record, int vector) const {
    if (right_.zero_point_type == DType::none) {
      return hn::Set(Floats(), 1 << (Bits - 1));
    }
    return load_parameters(record + right_.scale_bytes(), right_.zero_point_type, vector);
  }

  HWY_INLINE Vector level(Word words, int place) const {
    const Word integers = hn::And(hn::ShiftRightSame(words, place * Bits), hn::Set(Words(), mask));
    if constexpr (HasCodebook) {
      return look_up(Floats(), *right_.codebook, integers);
    } else {
      return hn::ConvertTo(Floats(), integers);
    }
  }

  /// The sum over a block of input times level. An integer is masked where it lies in its half of a word, which spares
  /// a shift: each place has its own sum, and those are scaled at the end.
  HWY_INLINE Vector block_dot(const float* left, const std::byte* source, int vector) const {
    constexpr int halves = Bits == 8 ? 2 : 1;  // Two sums would wait for their own results.
    Sums<halves, per_half> sums;
    for (const float* const end = left + right_.block; left != end; left += per_word, source += word_row_bytes) {
      if (vector == 0) {
        fetch_ahead(source);
      }
      const Word both = load_words(source, vector);
      TENON_UNROLL
      for (int index = 0; index < per_word; ++index) {
        const int place = index % per_half;
        const Word half = index < per_half ? both : hn::ShiftRight<16>(both);
        const Vector factor = HasCodebook
                                  ? level(both, index)
                                  : hn::ConvertTo(Floats(), hn::And(half, hn::Set(Words(), mask << (place * Bits))));
        Vector& sum = sums.at[index / per_half % halves][place];
        sum = hn::MulAdd(factor, hn::Set(Floats(), left[row_at(index)]), sum);
      }
    }
    Vector total = hn::Zero(Floats());
    TENON_UNROLL
    for (int place = per_half - 1; place >= 0; --place) {
      const Vector sum = halves == 1 ? sums.at[0][place] : hn::Add(sums.at[0][place], sums.at[halves - 1][place]);
      const Vector step = hn::Set(Floats(), HasCodebook ? 1.0F : 1.0F / (1 << Bits));
      total = place == per_half - 1 ? sum : hn::MulAdd(total, step, sum);
    }
    return total;
  }

  HWY_FLATTEN void multiply_row(const Gemm& gemm, std::int64_t first_column) const {
    const float* const left = gemm.left.floats();
    const std::int64_t size = right_.block;
    std::array<float, most_blocks> input_sums;
    for (std::int64_t block = 0; !HasCodebook && block < right_.blocks; ++block) {
      Vector sum = hn::Zero(Floats());
      for (std::int64_t index = 0; index < size; index += lanes) {
        sum = hn::Add(sum, hn::LoadU(Floats(), left + block * size + index));
      }
      input_sums[block] = hn::ReduceSum(Floats(), sum);
    }
    const std::int64_t parameter_bytes = right_.parameter_bytes();
    const std::int64_t record_bytes = right_.record_bytes();
    const std::byte* record = right_.panel_at(first_column);
    for (std::int64_t column = 0; column < gemm.columns; column += panel_width) {
      Sums<1, panel_vectors> totals;
      for (std::int64_t block = 0; block < right_.blocks; ++block, record += record_bytes) {
        fetch_ahead(record);
        totals.for_each([&](Vector& total, int /*row*/, int vector) HWY_ATTR {
          Vector sum = block_dot(left + block * size, record + parameter_bytes, vector);
          if constexpr (!HasCodebook) {
            sum = hn::NegMulAdd(zero_point(record, vector), hn::Set(Floats(), input_sums[block]), sum);
          }
          total = hn::MulAdd(sum, load_parameters(record, right_.scale_type, vector), total);
        });
      }
      store_panel(gemm, 0, column, totals);
    }
  }

  HWY_FLATTEN void dequantize(const std::byte* record, std::int64_t panel_bytes, float* target) const {
    for (int vector = 0; vector < panel_vectors; ++vector) {
      const Vector scale = load_parameters(record, right_.scale_type, vector);
      const Vector zero = zero_point(record, vector);
      const std::byte* source = record + right_.parameter_bytes();
      prefetch<2>(address_of(record) + panel_bytes + vector * cache_line);
      for (std::int64_t row = 0, rows = right_.block; row < rows; row += per_word, source += word_row_bytes) {
        prefetch<2>(address_of(source) + panel_bytes + vector * sizeof(Word));
        const Word words = load_words(source, vector);
        TENON_UNROLL
        for (int place = 0; place < per_word; ++place) {
          const Vector centred = HasCodebook ? level(words, place) : hn::Sub(level(words, place), zero);
          hn::Store(hn::Mul(centred, scale), Floats(), target + (row + row_at(place)) * panel_width + vector * lanes);
        }
      }
    }
  }

  void multiply_slabs(const Gemm& gemm, std::int64_t first_column) const {
    alignas(cache_line) std::array<float, slab_depth * panel_width> panel;
    const std::int64_t record_bytes = right_.record_bytes();
    for (std::int64_t first = 0; first < gemm.depth; first += slab_depth) {
      Gemm slab = gemm.depth_range(first, std::min(slab_depth, gemm.depth - first));
      slab.is_right_cached = true;
      for (std::int64_t offset = 0; offset < gemm.columns; offset += panel_width) {
        const std::byte* record = right_.panel_at(first_column + offset) + first / right_.block * record_bytes;
        for (std::int64_t row = 0; row < slab.depth; row += right_.block, record += record_bytes) {
          dequantize(record, right_.blocks * record_bytes, panel.data() + row * panel_width);
        }
        multiply_panels(slab.column_range(offset, std::min(panel_width, gemm.columns - offset)),
                        packed_panels(panel.data(), slab.depth, panel_width));
      }
    }
  }

  BlockPanels right_;
};

void target_multiply_dequantized(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column) {
  if (right.codebook != nullptr) {
    Dequantizer<4, true>(right).multiply(gemm, first_column);
  } else if (right.bits == 2) {
    Dequantizer<2>(right).multiply(gemm, first_column);
  } else if (right.bits == 4) {
    Dequantizer<4>(right).multiply(gemm, first_column);
  } else {
    Dequantizer<8>(right).multiply(gemm, first_column);
  }
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_multiply_dequantized);

void multiply_dequantized(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column) {
  HWY_DYNAMIC_DISPATCH(target_multiply_dequantized)(gemm, right, first_column);
}

}  // namespace tenon::cpu
#endif
