// Reads the records of BlockPanels and stores a panel's results. Compiled once per target: include it after highway.h.
#if defined(TENON_CPU_BLOCK_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_BLOCK_PANELS_INL
#undef TENON_CPU_BLOCK_PANELS_INL
#else
#define TENON_CPU_BLOCK_PANELS_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "gemm/block_dots.hpp"
#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {

using Word = hn::Vec<Words>;
using Header = BlockRows::Header;

/// One word of each of a panel's columns.
inline constexpr std::int64_t word_row_bytes = panel_width * sizeof(std::int32_t);

HWY_INLINE Word load_words(const std::byte* row, int vector) {
  return hn::LoadU(Words(), reinterpret_cast<const std::int32_t*>(row) + vector * lanes);
}

/// A vector of a record's scales or zero points.
HWY_INLINE Vector load_parameters(const std::byte* first, DType type, int vector) {
  if (type == DType::float32) {
    return hn::LoadU(Floats(), reinterpret_cast<const float*>(first) + vector * lanes);
  }
  const auto bits =
      hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), reinterpret_cast<const std::uint16_t*>(first) + vector * lanes);
  return type == DType::bfloat16 ? hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::bfloat16_t, Floats>(), bits))
                                 : hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
}

/// Asks for what lies beyond a row of words: from memory far ahead, and from the second-level cache just ahead.
HWY_INLINE void fetch_ahead(const std::byte* row) {
  TENON_UNROLL
  for (std::int64_t line = 0; line < word_row_bytes; line += cache_line) {
    prefetch<1>(address_of(row) + line + 1024);
    prefetch<2>(address_of(row) + line + bytes_in_flight);
  }
}

/// For one field at a time: GCC would copy a whole Header through the stack.
template <typename T>
HWY_INLINE T read(const std::byte* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

/// Adds the integer sums of one block to the totals. `left` is the block in the first of some BlockRows.
template <int Bits, int Rows>
HWY_INLINE void add_rescaled(const std::byte* left, std::int64_t stride, const BlockPanels& right,
                             const std::byte* record, Sums<Rows, panel_vectors, std::int32_t>& sums,
                             Sums<Rows, panel_vectors>& totals) {
  Sums<1, panel_vectors> scales;
  scales.for_each([&](Vector& scale, int /*row*/, int vector)
                      HWY_ATTR { scale = load_parameters(record, right.scale_type, vector); });
  const auto add = [&](int row, int vector, Vector sum) HWY_ATTR {
    const Vector scale =
        hn::Mul(scales.at[0][vector], hn::Set(Floats(), read<float>(left + row * stride + offsetof(Header, scale))));
    totals.at[row][vector] = hn::MulAdd(sum, scale, totals.at[row][vector]);
  };
  if (right.zero_point_type == DType::none) {
    sums.for_each([&](Word& sum, int row, int vector) HWY_ATTR { add(row, vector, hn::ConvertTo(Floats(), sum)); });
    return;
  }
  // The offset has taken off the middle of the range once. This is how many times more a zero point needs it.
  Sums<1, panel_vectors> excess;
  excess.for_each([&](Vector& times, int /*row*/, int vector) HWY_ATTR {
    times = hn::MulSub(load_parameters(record + right.scale_bytes(), right.zero_point_type, vector),
                       hn::Set(Floats(), 1.0F / (1 << (Bits - 1))), hn::Set(Floats(), 1));
  });
  sums.for_each([&](Word& sum, int row, int vector) HWY_ATTR {
    const Vector offset =
        hn::ConvertTo(Floats(), hn::Set(Words(), read<std::int32_t>(left + row * stride + offsetof(Header, offset))));
    add(row, vector, hn::MulAdd(excess.at[0][vector], offset, hn::ConvertTo(Floats(), sum)));
  });
}

inline HWY_NOINLINE void store_partial_panel(const Gemm& gemm, std::int64_t first_row, std::int64_t rows,
                                             std::int64_t first_column, const float* results) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; first_column + column < gemm.columns; column += lanes) {
      Sums<1, 1> sums;
      sums.at[0][0] = hn::LoadU(Floats(), results + row * panel_width + column);
      store_tile(gemm, first_row + row, first_column + column, sums,
                 [&](int /*vector*/) HWY_ATTR { return hn::Set(Floats(), gemm.scale); });
    }
  }
}

/// Any number of the panel's columns may lie past the last one.
template <int Rows>
HWY_INLINE void store_panel(const Gemm& gemm, std::int64_t row, std::int64_t column, Sums<Rows, panel_vectors>& sums) {
  if (gemm.columns - column >= panel_width) {
    store_tile(gemm, row, column, sums, [&](int /*vector*/) HWY_ATTR { return hn::Set(Floats(), gemm.scale); });
    return;
  }
  std::array<float, Rows * panel_width> results;
  sums.copy_to(results.data());
  store_partial_panel(gemm, row, Rows, column, results.data());
}

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
