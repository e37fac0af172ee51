// A lane holds a column, so a block's sum is rescaled with no horizontal step. The integers are unpacked in registers,
// on the units that the multiplications leave idle.
#include "gemm/block_dots.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "gemm/block_weights.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/block_dots.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/block_pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)

HWY_NOINLINE void quantize_unbounded_block(BlockRows format, const float* values, std::byte* target) {
  Header header{std::numeric_limits<float>::quiet_NaN(), 0, 0};
  std::memset(target + sizeof header, 0, format.block);
  const auto is_unbounded = [](float value) { return !std::isfinite(value); };
  const float* const first = std::find_if(values, values + format.block, is_unbounded);
  if (std::none_of(first + 1, values + format.block, is_unbounded)) {
    header = {*first, -(1 << (format.bits - 1)), is_first_of_pair(first - values) ? -unsigned_bias : 0};
    target[sizeof header + (first - values)] = std::byte{1};
  }
  std::memcpy(target, &header, sizeof header);
}

HWY_INLINE void quantize_block(BlockRows format, const float* values, std::byte* target) {
  // As integers, magnitudes keep their order, and NaN is above them all.
  Word magnitudes = hn::Zero(Words());
  for (std::int64_t index = 0; index < format.block; index += lanes) {
    magnitudes = hn::Max(magnitudes, hn::BitCast(Words(), hn::Abs(hn::LoadU(Floats(), values + index))));
  }
  const auto largest = std::bit_cast<float>(hn::ReduceMax(Words(), magnitudes));
  if (!std::isfinite(largest)) [[unlikely]] {
    quantize_unbounded_block(format, values, target);
    return;
  }
  const float largest_input = format.bits == 4 ? largest_paired_input : 127;
  const bool is_zero = largest < largest_input * std::numeric_limits<float>::min();
  const Vector factor = hn::Set(Floats(), is_zero ? 0 : largest_input / largest);
  const hn::Rebind<std::int8_t, Words> bytes;
  auto* const integers = reinterpret_cast<std::int8_t*>(target + sizeof(Header));
  Word sums = hn::Zero(Words());
  Word pair_terms = hn::Zero(Words());
  for (std::int64_t index = 0; index < format.block; index += lanes) {
    const Word rounded = hn::NearestInt(hn::Mul(hn::LoadU(Floats(), values + index), factor));
    sums = hn::Add(sums, rounded);
    pair_terms = hn::Add(pair_terms, doubled_input_terms(rounded));
    hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, integers + index);
  }
  const Header header{is_zero ? 0 : largest * (1 / largest_input),
                      -hn::ReduceSum(Words(), sums) * (1 << (format.bits - 1)),
                      -hn::ReduceSum(Words(), pair_terms) / 2};
  std::memcpy(target, &header, sizeof header);
}

HWY_FLATTEN void target_quantize_rows(BlockRows format, const float* values, std::int64_t rows, std::int64_t depth,
                                      std::byte* target) {
  for (std::int64_t row = 0; row < rows; ++row, values += depth) {
    std::int64_t first = 0;
    for (; first + format.block <= depth; first += format.block, target += format.block_bytes()) {
      quantize_block(format, values + first, target);
    }
    if (first < depth) {
      std::array<float, largest_block> padded{};
      std::copy(values + first, values + depth, padded.begin());
      quantize_block(format, padded.data(), target);
      target += format.block_bytes();
    }
  }
}

/// `Rows` rows by each panel in turn. The weights are the unsigned operand of each dot product.
template <int Bits, bool HasVnni, int Rows>
class BlockTile {
 public:
  static HWY_NOINLINE HWY_FLATTEN void run(const Gemm& gemm, const BlockPanels& right, const std::byte* record,
                                           std::int64_t first_row) {
    const std::int64_t stride = gemm.left_stride;
    const std::int64_t parameter_bytes = right.parameter_bytes();
    const std::byte* const start = gemm.left.data + first_row * stride;
    const std::byte* const end = start + right.blocks * (sizeof(Header) + right.block);
    for (std::int64_t column = 0; column < gemm.columns; column += panel_width) {
      Sums<Rows, panel_vectors> totals;
      for (const std::byte* left = start; left != end; left += sizeof(Header) + right.block) {
        Integers sums;
        sums.for_each([&](Word& sum, int row, int /*vector*/) HWY_ATTR {
          sum = hn::Set(Words(), read<std::int32_t>(left + row * stride + offsetof(Header, offset)));
        });
        fetch_ahead(record);
        add_block(left + sizeof(Header), stride, record + parameter_bytes, right.block, sums);
        add_rescaled<Bits>(left, stride, right, record, sums, totals);
        record += parameter_bytes + right.block / per_word * word_row_bytes;
      }
      store_panel(gemm, first_row, column, totals);
    }
  }

 private:
  using Integers = Sums<Rows, panel_vectors, std::int32_t>;
  using Shorts = hn::Repartition<std::int16_t, Words>;
  static constexpr int per_word = 32 / Bits;
  /// Without VNNI, two products of whole bytes could saturate their 16-bit sum. So each nibble is multiplied alone.
  static constexpr int field_bits = HasVnni ? Bits : std::min(Bits, 4);
  /// The products of so many nibbles fit in the two int16 of a lane.
  static constexpr std::int64_t most_short_terms = 32;

  /// Calls `visit(row, vector, weights, inputs)` for each group of four among `count` terms.
  template <typename Visit>
  static HWY_INLINE void for_each_group(const std::byte* left, std::int64_t stride, const std::byte* words,
                                        std::int64_t count, int shift, const Visit& visit) {
    const Word mask = hn::BitCast(Words(), hn::Set(hn::Repartition<std::uint8_t, Words>(), (1 << field_bits) - 1));
    HWY_UNROLL(1)
    for (const std::byte* const end = left + count; left != end; left += per_word, words += word_row_bytes) {
      fetch_ahead(words);
      TENON_UNROLL
      for (int group = 0; group < per_word / dot_bytes; ++group) {
        Word weights[panel_vectors];
        TENON_UNROLL
        for (int vector = 0; vector < panel_vectors; ++vector) {
          weights[vector] = hn::And(hn::ShiftRightSame(load_words(words, vector), group * Bits + shift), mask);
        }
        TENON_UNROLL
        for (int row = 0; row < Rows; ++row) {
          const Word inputs = hn::Set(Words(), read<std::int32_t>(left + row * stride + group * dot_bytes));
          TENON_UNROLL
          for (int vector = 0; vector < panel_vectors; ++vector) {
            visit(row, vector, weights[vector], inputs);
          }
        }
      }
    }
  }

  static HWY_INLINE void add_pairs(Word weights, Word inputs, hn::Vec<Shorts>& sums) {
    const auto pairs =
        hn::SatWidenMulPairwiseAdd(Shorts(), hn::BitCast(hn::Repartition<std::uint8_t, Words>(), weights),
                                   hn::BitCast(hn::Repartition<std::int8_t, Words>(), inputs));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // Left to itself, GCC does all of a tile's multiplications first, and runs out of registers.
    asm volatile("vpaddw %1, %0, %0" : "+v"(sums.raw) : "v"(pairs.raw));
#else
    sums = hn::Add(sums, pairs);
#endif
  }

  static HWY_INLINE void add_block(const std::byte* left, std::int64_t stride, const std::byte* words,
                                   std::int64_t block, Integers& sums) {
    if constexpr (HasVnni) {
      for_each_group(left, stride, words, block, 0, [&](int row, int vector, Word weights, Word inputs) HWY_ATTR {
        add_dots<Dot::vnni>(weights, inputs, 0, sums.at[row][vector]);
      });
    } else {
      const std::int64_t count = std::min(block, most_short_terms);
      for (const std::byte* const end = left + block; left != end; left += count) {
        TENON_UNROLL
        for (int shift = 0; shift < Bits; shift += field_bits) {
          Sums<Rows, panel_vectors, std::int16_t> pairs;
          for_each_group(left, stride, words, count, shift,
                         [&](int row, int vector, Word weights, Word inputs)
                             HWY_ATTR { add_pairs(weights, inputs, pairs.at[row][vector]); });
          const auto place = hn::Set(Shorts(), static_cast<std::int16_t>(1 << shift));
          sums.for_each([&](Word& sum, int row, int vector) HWY_ATTR {
            sum = hn::Add(sum, hn::WidenMulPairwiseAdd(Words(), pairs.at[row][vector], place));
          });
        }
        words += count / per_word * word_row_bytes;
      }
    }
  }
};

template <int Bits, bool HasVnni, std::size_t... Index>
constexpr auto list_tiles(std::index_sequence<Index...> /*indices*/) {
  return std::array{&BlockTile<Bits, HasVnni, Index + 1>::run...};
}

/// Each tile of rows stays in the first-level cache while the weights pass, which takes few bytes for each cycle.
template <bool HasVnni>
void multiply_tiles(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column, std::int64_t first_row) {
  constexpr std::int64_t most_rows = HasVnni ? tile_rows : 4;
  constexpr auto heights = std::make_index_sequence<most_rows>();
  static constexpr std::array kernels{list_tiles<2, HasVnni>(heights), list_tiles<4, HasVnni>(heights),
                                      list_tiles<8, HasVnni>(heights)};
  const std::byte* const records = right.panel_at(first_column);
  for (std::int64_t row = first_row, rows = 0; row < gemm.rows; row += rows) {
    const std::int64_t left = gemm.rows - row;
    rows = divide_up(left, divide_up(left, most_rows));
    kernels[right.bits / 4][rows - 1](gemm, right, records, row);
  }
}

void target_multiply_block_rows(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column) {
  if (fastest_dot() == Dot::vnni) {
    multiply_tiles<is_avx512>(gemm, right, first_column, multiply_in_pairs(gemm, right, first_column));
  } else {
    multiply_tiles<false>(gemm, right, first_column, 0);
  }
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_quantize_rows);
HWY_EXPORT(target_multiply_block_rows);

void quantize_rows(BlockRows format, const float* values, std::int64_t rows, std::int64_t depth, std::byte* target) {
  HWY_DYNAMIC_DISPATCH(target_quantize_rows)(format, values, rows, depth, target);
}

void multiply_block_rows(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column) {
  HWY_DYNAMIC_DISPATCH(target_multiply_block_rows)(gemm, right, first_column);
}

}  // namespace tenon::cpu
#endif
