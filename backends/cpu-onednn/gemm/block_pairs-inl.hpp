// Many BlockRows by 4-bit weights with half the multiplications. Compiled once per target: include it after highway.h.
//
// Winograd's inner product (1968) takes two terms at a time. For inputs a and b, and weights v and w less the middle of
// their range,
//
//   a v + b w = (a + w)(b + v + 128) - a (b + 128) - w (v + 128).
//
// The first factor fits an int8 and the second a uint8, and the other terms depend on the row alone or the column
// alone. So one vpdpbusd and two byte additions do the work of two vpdpbusd, exactly. That pays on AMD's Zen, half of
// whose vector units can add but not multiply.
#if defined(TENON_CPU_BLOCK_PAIRS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_BLOCK_PAIRS_INL
#undef TENON_CPU_BLOCK_PAIRS_INL
#else
#define TENON_CPU_BLOCK_PAIRS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "gemm/block_panels-inl.hpp"
#include "gemm/block_weights.hpp"
#include "gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {

/// Leaves room in a byte for a weight from -8 to 7.
inline constexpr float largest_paired_input = 120;
inline constexpr std::int32_t unsigned_bias = 128;

/// Four neighbours are paired with the next four.
constexpr bool is_first_of_pair(std::int64_t index) { return index / dot_bytes % 2 == 0; }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

/// Lanes that add up to twice the sum of a (b + 128), for a vector of quantized inputs.
HWY_INLINE Word doubled_input_terms(Word inputs) {
  const auto is_first = hn::Eq(hn::And(hn::Iota(Words(), 0), hn::Set(Words(), dot_bytes)), hn::Zero(Words()));
  const Word bias = hn::IfThenElseZero(is_first, hn::Set(Words(), 2 * unsigned_bias));
  return hn::Mul(inputs, hn::Add(hn::SwapAdjacentBlocks(inputs), bias));
}

/// Some blocks of one panel, unpacked into the first-level cache. Each has a row of the columns' terms, and then for
/// each row of words one of v + 128 and one of w.
class PairedSlab {
 public:
  /// More rows would not leave registers for the two factors.
  static constexpr int rows = 5;
  static constexpr std::int64_t deepest = 640;

  HWY_NOINLINE HWY_FLATTEN PairedSlab(const BlockPanels& right, const std::byte* records, std::int64_t blocks)
      : right_(right), records_(records), blocks_(blocks) {
    const std::byte* source = records;
    std::int32_t* target = words_.data();
    for (std::int64_t block = 0; block < blocks; ++block) {
      std::int32_t* const header = std::exchange(target, target + panel_width);
      Sums<1, panel_vectors, std::int32_t> terms;
      source += right.parameter_bytes();
      for (std::int64_t row = 0; row < right.block;
           row += per_word, source += word_row_bytes, target += 2 * panel_width) {
        terms.for_each([&](Word& term, int /*row*/, int vector) HWY_ATTR {
          const Word both = load_words(source, vector);
          const Word first = add_bytes(hn::And(both, each_byte(15)), each_byte(unsigned_bias - 8));
          const Word second = add_bytes(hn::And(hn::ShiftRight<4>(both), each_byte(15)), each_byte(-8));
          add_dots<Dot::vnni>(first, second, 0, term);
          hn::Store(first, Words(), target + vector * lanes);
          hn::Store(second, Words(), target + panel_width + vector * lanes);
        });
      }
      terms.for_each([&](Word& term, int /*row*/, int vector)
                         HWY_ATTR { hn::Store(hn::Neg(term), Words(), header + vector * lanes); });
    }
  }

  /// Computes one tile. Meanwhile it fetches a line for each block, from `ahead` on.
  HWY_NOINLINE HWY_FLATTEN void multiply(const Gemm& gemm, std::int64_t first_row, std::int64_t column,
                                         std::uintptr_t ahead) const {
    const std::int64_t stride = gemm.left_stride;
    const std::int64_t record_bytes = right_.record_bytes();
    const std::byte* left = gemm.left.data + first_row * stride;
    const std::int32_t* weights = words_.data();
    TENON_UNROLL
    for (int line = 0; line < rows * panel_vectors; ++line) {
      prefetch<2>(
          address_of(gemm.result.floats() + (first_row + line / 2) * gemm.result_stride + column + line % 2 * lanes));
    }
    Sums<rows, panel_vectors> totals;
    for (const std::byte *record = records_, *end = record + blocks_ * record_bytes; record != end;
         record += record_bytes) {
      prefetch<2>(std::exchange(ahead, ahead + cache_line));
      const std::byte* const header = std::exchange(left, left + sizeof(Header));
      Sums<rows, panel_vectors, std::int32_t> sums;
      sums.for_each([&](Word& sum, int row, int vector) HWY_ATTR {
        sum = hn::Add(hn::Load(Words(), weights + vector * lanes),
                      hn::Set(Words(), read<std::int32_t>(header + row * stride + offsetof(Header, paired_offset))));
      });
      weights += panel_width;
      HWY_UNROLL(1)
      for (const std::byte* const last = left + right_.block; left != last;
           left += per_word, weights += 2 * panel_width) {
        sums.for_each([&](Word& sum, int row, int vector) HWY_ATTR {
          const Word first = hn::Set(Words(), read<std::int32_t>(left + row * stride));
          const Word second = hn::Set(Words(), read<std::int32_t>(left + row * stride + dot_bytes));
          add_dots<Dot::vnni>(add_bytes(second, hn::Load(Words(), weights + vector * lanes)),
                              add_bytes(first, hn::Load(Words(), weights + panel_width + vector * lanes)), 0, sum);
        });
      }
      add_rescaled<4>(header, stride, right_, record, sums, totals);
    }
    store_panel(gemm, first_row, column, totals);
  }

 private:
  using Bytes = hn::Repartition<std::int8_t, Words>;
  static constexpr int per_word = 8;

  static HWY_INLINE Word each_byte(int value) {
    return hn::BitCast(Words(), hn::Set(Bytes(), static_cast<std::int8_t>(value)));
  }
  static HWY_INLINE Word add_bytes(Word left, Word right) {
    return hn::BitCast(Words(), hn::Add(hn::BitCast(Bytes(), left), hn::BitCast(Bytes(), right)));
  }

  const BlockPanels& right_;
  const std::byte* records_;
  std::int64_t blocks_;
  alignas(cache_line) std::array<std::int32_t, (deepest / dot_bytes + deepest / smallest_block) * panel_width> words_;
};

/// For a processor with VNNI. Returns how many of the first rows it has computed, which is none where it would not pay.
inline std::int64_t multiply_in_pairs(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column) {
  constexpr std::int64_t fewest_rows = 4 * PairedSlab::rows;
  if (gemm.rows < fewest_rows || right.bits != 4 || !__builtin_cpu_is("amd")) {
    return 0;
  }
  const std::int64_t rows = gemm.rows - gemm.rows % PairedSlab::rows;
  const std::int64_t slabs = divide_up(right.blocks, PairedSlab::deepest / right.block);
  const std::byte* records = right.panel_at(first_column);
  for (std::int64_t column = 0; column < gemm.columns; column += panel_width) {
    for (std::int64_t index = 0; index < slabs; ++index) {
      const std::int64_t first = right.blocks * index / slabs;
      const std::int64_t blocks = right.blocks * (index + 1) / slabs - first;
      Gemm part = gemm.depth_range(first * right.block, blocks * right.block);
      part.left = gemm.left + first * BlockRows{right.bits, right.block}.block_bytes();
      const PairedSlab slab(right, records, blocks);
      records += blocks * right.record_bytes();
      // The first tiles fetch the next slab between them.
      const std::uintptr_t last_fetch = address_of(records) + blocks * right.record_bytes();
      for (std::int64_t row = 0; row < rows; row += PairedSlab::rows) {
        slab.multiply(part, row, column,
                      std::min(address_of(records) + row / PairedSlab::rows * blocks * cache_line, last_fetch));
      }
    }
  }
  return rows;
}

#else

HWY_INLINE Word doubled_input_terms(Word /*inputs*/) { return hn::Zero(Words()); }

inline std::int64_t multiply_in_pairs(const Gemm& /*gemm*/, const BlockPanels& /*right*/,
                                      std::int64_t /*first_column*/) {
  return 0;
}

#endif

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
