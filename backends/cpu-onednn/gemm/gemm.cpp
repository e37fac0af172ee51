// Covers a GEMM with tiles, in the order that suits its sizes.
#include "gemm/gemm.hpp"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)

/// A panel of this depth and the rows that it meets stay in the second-level cache together.
constexpr std::int64_t deepest_slab = panel_width <= 16 ? 768 : 384;
/// Spread over this many tiles, a panel arrives no faster than memory can deliver it.
constexpr std::int64_t most_fetching_tiles = 8;
/// A skinny tile takes the whole depth at once.
constexpr std::int64_t most_skinny_rows = is_avx512 ? 8 : tile_rows;
/// The rows of a tile of floats that is one vector wide. Six would leave the multipliers waiting for their own results.
constexpr std::int64_t tall_rows = 2 * tile_rows;

template <typename Lane, std::size_t... Index>
constexpr auto list_microkernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{&Microkernel<Lane, Index / tile_vectors + 1, Index % tile_vectors + 1>::run...};
}

/// The columns are whole tiles, or part of one.
template <typename Lane>
HWY_INLINE void run_tile(Tile& tile, std::int64_t rows, std::int64_t column, std::int64_t end_column) {
  static constexpr auto microkernels = list_microkernels<Lane>(std::make_index_sequence<tile_rows * tile_vectors>());
  tile.column = column;
  tile.end_column = end_column;
  const std::int64_t vectors = divide_up(std::min(end_column - column, tile_width), lanes);
  microkernels[(rows - 1) * tile_vectors + vectors - 1](tile);
}

/// The rows of the next tile. The last few take five each if that avoids one too low to keep the multipliers busy.
std::int64_t next_rows(std::int64_t left) {
  if (left <= tile_rows) {
    return left;
  }
  return left > tile_rows * (tile_rows - 2) ? tile_rows : divide_up(left, divide_up(left, tile_rows));
}

template <typename Lane>
void multiply_by_rows(Tile& tile) {
  const std::int64_t first = tile.column;
  const std::int64_t columns = tile.gemm.columns;
  const std::int64_t whole = columns - (columns - first) % tile_width;
  tile.end_column = columns;
  for (; std::is_same_v<Lane, float> && columns <= lanes && tile.row + tall_rows <= tile.gemm.rows;
       tile.row += tall_rows) {
    Microkernel<float, tall_rows, 1>::run(tile);
  }
  for (std::int64_t rows = 0; tile.row < tile.gemm.rows; tile.row += rows) {
    rows = next_rows(tile.gemm.rows - tile.row);
    if (first < whole) {
      run_tile<Lane>(tile, rows, first, whole);
    }
    if (whole < columns) {
      run_tile<Lane>(tile, rows, whole, columns);
    }
  }
}

/// The last few tiles of some columns fetch the next ones between them, and after the last columns what lies at
/// `following`.
template <typename Lane>
void multiply_by_columns(Tile& tile, std::uintptr_t following) {
  const Gemm& gemm = tile.gemm;
  const Panels& right = tile.right;
  const std::int64_t terms = gemm.indirection.taps * divide_up(gemm.depth, std::is_same_v<Lane, float> ? 1 : dot_bytes);
  const bool is_packed = right.row_bytes <= panel_width * term_bytes;
  const std::int64_t fetching_rows = std::min(gemm.rows, most_fetching_tiles * tile_rows);
  const std::int64_t step = is_packed ? divide_up(right.row_bytes, divide_up(fetching_rows, tile_rows)) : 0;
  for (std::int64_t column = tile.column; column < gemm.columns; column += tile_width) {
    const std::int64_t end = std::min(gemm.columns, column + tile_width);
    tile.prefetch = end < gemm.columns ? address_of(right.data) + end / panel_width * right.panel_bytes : following;
    std::int64_t rows = 0;
    for (tile.row = 0; tile.row < gemm.rows; tile.row += rows, tile.prefetch += tile.prefetch_step * terms) {
      rows = next_rows(gemm.rows - tile.row);
      tile.prefetch_step = gemm.rows - tile.row <= fetching_rows ? step : 0;
      run_tile<Lane>(tile, rows, column, end);
    }
  }
}

/// If the Gemm has just so many rows, computes as many of its columns as fill such tiles.
template <typename Lane, int Rows, int Vectors>
HWY_INLINE void try_skinny(Tile& tile) {
  if (tile.gemm.rows == Rows) {
    tile.end_column = tile.gemm.columns - tile.gemm.columns % (Vectors * lanes);
    Microkernel<Lane, Rows, Vectors, true>::run(tile);
    tile.column = tile.end_column;
  }
}

template <typename Lane>
void multiply_slab(const Gemm& gemm, const Panels& right, std::uintptr_t following,
                   const std::int32_t* row_sums = nullptr) {
  Tile tile{gemm, right, row_sums};
  try_skinny<Lane, 1, 4 * panel_vectors>(tile);
  if constexpr (std::is_same_v<Lane, float>) {
    try_skinny<Lane, 2, 2 * panel_vectors>(tile);
    try_skinny<Lane, 3, 2 * panel_vectors>(tile);
    try_skinny<Lane, 4, panel_vectors>(tile);
    try_skinny<Lane, 5, panel_vectors>(tile);
    try_skinny<Lane, 6, panel_vectors>(tile);
    if constexpr (most_skinny_rows == 8) {
      try_skinny<Lane, 7, panel_vectors>(tile);
      try_skinny<Lane, 8, panel_vectors>(tile);
    }
  }
  if (gemm.is_right_cached || (gemm.rows == 1 && gemm.columns <= tile_width)) {
    multiply_by_rows<Lane>(tile);
  } else {
    multiply_by_columns<Lane>(tile, following);
  }
}

std::int32_t sum_of_row(const Gemm& gemm, std::int64_t row) {
  const hn::Repartition<std::uint8_t, Floats> bytes;
  const hn::Repartition<std::uint64_t, Floats> totals;
  auto sums = hn::Zero(totals);
  for (std::int64_t tap = 0; tap < gemm.indirection.taps; ++tap) {
    const auto* const piece = reinterpret_cast<const std::uint8_t*>(piece_of(gemm, row, tap, 1));
    for (std::int64_t index = 0; index < gemm.depth; index += vector_bytes) {
      sums = hn::Add(sums, hn::SumsOf8(hn::LoadN(bytes, piece + index, gemm.depth - index)));
    }
  }
  return static_cast<std::int32_t>(hn::ReduceSum(totals, sums));
}

void multiply_int8(const Gemm& gemm, const Panels& right, std::uintptr_t following) {
  if (!right.has_zero_points) {
    multiply_slab<std::int32_t>(gemm, right, following);
    return;
  }
  std::array<std::int32_t, 40 * tile_rows> row_sums;
  for (std::int64_t first = 0; first < gemm.rows; first += std::ssize(row_sums)) {
    const Gemm part = gemm.row_range(first, std::min(std::ssize(row_sums), gemm.rows - first));
    for (std::int64_t row = 0; row < part.rows; ++row) {
      row_sums[row] = sum_of_row(part, row);
    }
    multiply_slab<std::int32_t>(part, right, following, row_sums.data());
  }
}

void target_multiply_panels(const Gemm& gemm, const Panels& whole, std::int64_t first_column) {
  if (gemm.rows == 0) {
    return;
  }
  const std::int64_t first_panel = first_column / panel_width;
  Panels right{whole.data + first_panel * whole.panel_bytes,
               whole.panel_bytes,
               whole.row_bytes,
               advanced(whole.int8, first_panel),
               whole.has_zero_points,
               whole.dot};
  // This thread is likely to take the next block of columns.
  const std::uintptr_t next_block = address_of(right.data) + divide_up(gemm.columns, panel_width) * right.panel_bytes;
  if (right.int8 != nullptr) {
    multiply_int8(gemm, right, next_block);
    return;
  }
  const bool has_slabs = !gemm.is_right_cached && gemm.indirection.table == nullptr && gemm.rows > most_skinny_rows;
  const std::int64_t slabs = has_slabs ? divide_up(gemm.depth, deepest_slab) : 1;
  if (slabs <= 1) {
    multiply_slab<float>(gemm, right, next_block);
    return;
  }
  for (std::int64_t index = 0; index < slabs; ++index) {
    const std::int64_t first = gemm.depth * index / slabs;
    const std::int64_t depth = gemm.depth * (index + 1) / slabs - first;
    const std::byte* const next_slab = right.data + depth * right.row_bytes;
    multiply_slab<float>(gemm.depth_range(first, depth), right, index + 1 < slabs ? address_of(next_slab) : next_block);
    right.data = next_slab;
  }
}

template <int Columns>
HWY_INLINE void dot_products(const Gemm& gemm, std::int64_t row, std::int64_t column, const float* right,
                             std::int64_t column_stride) {
  const float* const left = gemm.left.floats() + row * gemm.left_stride;
  Sums<1, Columns> sums;
  for_each_span<1>(gemm.depth, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const Vector factors = load<Whole>(left + first, gemm.depth - first);
    sums.for_each([&](Vector& sum, int /*row*/, int index) HWY_ATTR {
      sum = hn::MulAdd(factors, load<Whole>(right + (column + index) * column_stride + first, gemm.depth - first), sum);
    });
  });
  const std::int64_t offset = row * gemm.result_stride + column;
  sums.for_each([&](Vector& sum, int /*row*/, int index) HWY_ATTR {
    const float bias = gemm.bias != nullptr ? gemm.bias[column + index] : 0;
    const float addend = gemm.addend != nullptr ? gemm.addend[offset + index] : 0;
    gemm.result.floats()[offset + index] = hn::ReduceSum(Floats(), sum) * gemm.scale + bias + addend;
  });
}

HWY_FLATTEN void target_multiply_transposed(const Gemm& gemm, const float* right, std::int64_t column_stride) {
  constexpr int together = 8;
  for (std::int64_t column = 0; column < gemm.columns;) {
    const bool has_group = column + together <= gemm.columns;
    for (std::int64_t row = 0; row < gemm.rows; ++row) {
      if (has_group) {
        dot_products<together>(gemm, row, column, right, column_stride);
      } else {
        dot_products<1>(gemm, row, column, right, column_stride);
      }
    }
    column += has_group ? together : 1;
  }
}

GemmFormat target_format() { return {lanes, panel_width, tile_width, fastest_dot()}; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_format);
HWY_EXPORT(target_multiply_panels);
HWY_EXPORT(target_multiply_transposed);

GemmFormat gemm_format() { return HWY_DYNAMIC_DISPATCH(target_format)(); }

void multiply_panels(const Gemm& gemm, const Panels& right, std::int64_t first_column) {
  HWY_DYNAMIC_DISPATCH(target_multiply_panels)(gemm, right, first_column);
}

void multiply_transposed(const Gemm& gemm, const float* right, std::int64_t column_stride) {
  HWY_DYNAMIC_DISPATCH(target_multiply_transposed)(gemm, right, column_stride);
}

}  // namespace tenon::cpu
#endif
