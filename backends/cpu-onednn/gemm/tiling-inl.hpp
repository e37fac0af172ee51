// Covers a GEMM with tiles, in the order that suits its sizes. Compiled once per target: include it after highway.h.
#if defined(TENON_CPU_TILING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_TILING_INL
#undef TENON_CPU_TILING_INL
#else
#define TENON_CPU_TILING_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <utility>

#include "gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {

/// A panel of so many terms and the rows that it meets stay in the second-level cache together.
inline constexpr std::int64_t deepest_slab = panel_width <= 16 ? 768 : 384;
/// Spread over this many tiles, a panel arrives no faster than memory can deliver it.
inline constexpr std::int64_t most_fetching_tiles = 8;
/// A skinny tile takes the whole depth at once.
inline constexpr std::int64_t most_skinny_rows = is_avx512 ? 8 : tile_rows;
/// The rows of a tile of floats that is at most half as wide. Six would leave the multipliers waiting for their own
/// results.
inline constexpr std::int64_t tall_rows = 2 * tile_rows;
inline constexpr int tall_vectors = is_avx512 ? 2 : 1;

template <typename Input>
inline constexpr bool has_float_sums = !std::is_same_v<Input, std::uint8_t>;

template <typename Input, std::size_t... Index>
constexpr auto list_microkernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{&Microkernel<Input, Index / tile_vectors + 1, Index % tile_vectors + 1>::run...};
}

/// The columns are whole tiles, or part of one.
template <typename Input>
HWY_INLINE void run_tile(Tile& tile, std::int64_t rows, std::int64_t column, std::int64_t end_column) {
  static constexpr auto microkernels = list_microkernels<Input>(std::make_index_sequence<tile_rows * tile_vectors>());
  tile.column = column;
  tile.end_column = end_column;
  const std::int64_t vectors = divide_up(std::min(end_column - column, tile_width), lanes);
  microkernels[(rows - 1) * tile_vectors + vectors - 1](tile);
}

/// The rows of the next tile. The last few take five each if that avoids one too low to keep the multipliers busy.
inline std::int64_t next_rows(std::int64_t left) {
  if (left <= tile_rows) {
    return left;
  }
  return left > tile_rows * (tile_rows - 2) ? tile_rows : divide_up(left, divide_up(left, tile_rows));
}

/// Ordinary tiles take the columns up to `whole`, and one tall tile takes the rest.
template <typename Input>
HWY_INLINE void run_tall_tile(Tile& tile, std::int64_t first, std::int64_t whole) {
  if (first < whole) {
    run_tile<Input>(tile, tile_rows, first, whole);
    tile.row += tile_rows;
    run_tile<Input>(tile, tile_rows, first, whole);
    tile.row -= tile_rows;
  }
  tile.column = whole;
  tile.end_column = tile.gemm.columns;
  if (tile.gemm.columns - whole <= lanes) {
    Microkernel<Input, tall_rows, 1>::run(tile);
  } else {
    Microkernel<Input, tall_rows, tall_vectors>::run(tile);
  }
}

template <typename Input>
void multiply_by_rows(Tile& tile) {
  const std::int64_t first = tile.column;
  const std::int64_t columns = tile.gemm.columns;
  const std::int64_t whole = columns - (columns - first) % tile_width;
  if constexpr (has_float_sums<Input>) {
    const bool has_narrow_rest = whole < columns && columns - whole <= tall_vectors * lanes;
    // A few rows that were left over would make a tile too low.
    const auto fits = [](std::int64_t rows) { return rows == tall_rows || rows >= tall_rows + tile_rows - 2; };
    for (; has_narrow_rest && fits(tile.gemm.rows - tile.row); tile.row += tall_rows) {
      run_tall_tile<Input>(tile, first, whole);
    }
  }
  for (std::int64_t rows = 0; tile.row < tile.gemm.rows; tile.row += rows) {
    rows = next_rows(tile.gemm.rows - tile.row);
    if (first < whole) {
      run_tile<Input>(tile, rows, first, whole);
    }
    if (whole < columns) {
      run_tile<Input>(tile, rows, whole, columns);
    }
  }
}

/// The last few tiles of some columns fetch the next ones between them, and after the last columns what lies at
/// `following`.
template <typename Input>
void multiply_by_columns(Tile& tile, std::uintptr_t following) {
  const Gemm& gemm = tile.gemm;
  const Panels& right = tile.right;
  const std::int64_t terms = gemm.indirection.taps * terms_of<Input>(gemm);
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
      run_tile<Input>(tile, rows, column, end);
    }
  }
}

/// If the Gemm has just so many rows, computes as many of its columns as fill such tiles.
template <typename Input, int Rows, int Vectors>
HWY_INLINE void try_skinny(Tile& tile) {
  if (tile.gemm.rows == Rows) {
    tile.end_column = tile.gemm.columns - tile.gemm.columns % (Vectors * lanes);
    Microkernel<Input, Rows, Vectors, true>::run(tile);
    tile.column = tile.end_column;
  }
}

template <typename Input>
void multiply_slab(const Gemm& gemm, const Panels& right, std::uintptr_t following,
                   const std::int32_t* row_sums = nullptr) {
  Tile tile{gemm, right, row_sums};
  try_skinny<Input, 1, 4 * panel_vectors>(tile);
  if constexpr (has_float_sums<Input>) {
    try_skinny<Input, 2, 2 * panel_vectors>(tile);
    try_skinny<Input, 3, 2 * panel_vectors>(tile);
    try_skinny<Input, 4, panel_vectors>(tile);
    try_skinny<Input, 5, panel_vectors>(tile);
    try_skinny<Input, 6, panel_vectors>(tile);
    if constexpr (most_skinny_rows == 8) {
      try_skinny<Input, 7, panel_vectors>(tile);
      try_skinny<Input, 8, panel_vectors>(tile);
    }
  }
  if (gemm.is_right_cached || (gemm.rows == 1 && gemm.columns <= tile_width)) {
    multiply_by_rows<Input>(tile);
  } else {
    multiply_by_columns<Input>(tile, following);
  }
}

inline Panels from_column(Panels right, std::int64_t column) {
  right.data += column / panel_width * right.panel_bytes;
  right.int8 = advanced(right.int8, column / panel_width);
  return right;
}

/// The thread is likely to take the next block of columns.
inline std::uintptr_t next_block(const Gemm& gemm, const Panels& right) {
  return address_of(right.data) + divide_up(gemm.columns, panel_width) * right.panel_bytes;
}

/// For float32 and bfloat16. Only a result of float32 can carry sums from one slab to the next.
template <typename Input>
void multiply_in_slabs(const Gemm& gemm, Panels right) {
  constexpr std::int64_t term_depth = term_bytes / sizeof(Input);
  const std::uintptr_t following = next_block(gemm, right);
  const std::int64_t terms = terms_of<Input>(gemm);
  if (terms <= deepest_slab || gemm.rows <= most_skinny_rows || gemm.is_right_cached ||
      gemm.indirection.table != nullptr || gemm.result.is_bfloat16()) {
    multiply_slab<Input>(gemm, right, following);
    return;
  }
  const std::int64_t slabs = divide_up(terms, deepest_slab);
  for (std::int64_t index = 0; index < slabs; ++index) {
    const std::int64_t first = terms * index / slabs;
    const std::int64_t count = terms * (index + 1) / slabs - first;
    const std::byte* const next_slab = right.data + count * right.row_bytes;
    multiply_slab<Input>(gemm.depth_range(first * term_depth, count * term_depth), right,
                         index + 1 < slabs ? address_of(next_slab) : following);
    right.data = next_slab;
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
