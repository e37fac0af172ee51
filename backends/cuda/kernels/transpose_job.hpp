// The job for a copy whose two sides are contiguous along different axes. A team takes a tile through its shared
// memory, so that both its loads and its stores are coalesced.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/indexer.hpp"

namespace tenon::cuda {

/// A stack of matrices, whose rows are contiguous in the source and whose columns are in the target. Strides and
/// indexers count elements.
struct TransposeJob {
  static constexpr const char* name = "the transpose kernel";
  static constexpr int most_lanes = 128;
  static constexpr int tile = 32;
  /// It is odd, so that lanes which read down a column hit different banks.
  static constexpr int pitch = tile + 1;

  std::int64_t count;  ///< Of tiles.
  int width;           ///< The bytes of an element: 1, 2 or 4.
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t source_row_stride;
  std::int64_t target_column_stride;
  Divisor tiles_down;
  Divisor tiles_across;
  Indexer source_matrix;
  Indexer target_matrix;
  const std::byte* source;
  std::byte* target;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    if (width == 4) {
      move_tile<std::uint32_t>(item, team);
    } else if (width == 2) {
      move_tile<std::uint16_t>(item, team);
    } else {
      move_tile<std::uint8_t>(item, team);
    }
  }

 private:
  /// Visits the lane's share of the cells that lie within these sizes. Neighbouring lanes differ in `inner`.
  template <typename Visit>
  TENON_HOST_DEVICE static void for_cells(int lane, std::int64_t outers, std::int64_t inners, const Visit& visit) {
    for (int turn = 0; turn < tile * tile / most_lanes; ++turn) {
      const int outer = turn * (most_lanes / tile) + lane / tile;
      if (const int inner = lane % tile; outer < outers && inner < inners) {
        visit(outer, inner);
      }
    }
  }

  template <typename Bits, typename Team>
  TENON_HOST_DEVICE void move_tile(std::int64_t item, const Team& team) const {
    const Divisor::Split across = tiles_across.split(item);
    const Divisor::Split down = tiles_down.split(across.quotient);
    const std::int64_t top = down.remainder * tile;
    const std::int64_t left = across.remainder * tile;
    const Bits* from =
        reinterpret_cast<const Bits*>(source) + source_matrix(down.quotient) + top * source_row_stride + left;
    Bits* to = reinterpret_cast<Bits*>(target) + target_matrix(down.quotient) + left * target_column_stride + top;
    auto* cells = reinterpret_cast<std::uint32_t*>(team.shared);
    team.each([&](int lane) {
      for_cells(lane, rows - top, columns - left,
                [&](int row, int column) { cells[row * pitch + column] = from[row * source_row_stride + column]; });
    });
    team.each([&](int lane) {
      for_cells(lane, columns - left, rows - top, [&](int column, int row) {
        to[column * target_column_stride + row] = static_cast<Bits>(cells[row * pitch + column]);
      });
    });
  }
};

}  // namespace tenon::cuda
