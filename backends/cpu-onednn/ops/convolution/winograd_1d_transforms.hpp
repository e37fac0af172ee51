// The transforms of Winograd's F(6, 3), F(4, 4) and F(4, 5), for many tiles of one row. Their points are 0, 1, -1, 1/2,
// -1/2, 2, -2 and, where there are eight, infinity.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/windows.hpp"
#include "gemm/epilogue.hpp"

namespace tenon::cpu::convolution::winograd {

/// How a row is cut into tiles. A dilated convolution is `dilation` plain ones, whose tiles take turns.
///
/// A kernel of over five taps is cut into segments of four. A tile has four outputs too, so each segment meets the
/// points of a later tile, and no input is transformed twice.
struct RowTiles {
  explicit RowTiles(const Axis& width)
      : axis(width),
        side(width.kernel == 3 ? 6 : 4),
        segment_taps(width.kernel <= 5 ? width.kernel : 4),
        segments(divide_up(width.kernel, segment_taps)),
        points(side + segment_taps - 1),
        count(width.output / (width.dilation * side) * width.dilation +
              std::min(width.output % (width.dilation * side), width.dilation)) {}

  /// The first output of a tile. Its others follow at steps of the dilation.
  std::int64_t origin(std::int64_t tile) const {
    return tile / axis.dilation * axis.dilation * side + tile % axis.dilation;
  }
  /// How many tiles past a range its last segment reads.
  std::int64_t halo() const { return (segments - 1) * axis.dilation; }
  /// The inputs that are mixed into the outputs of one tile.
  std::int64_t span() const { return points + (segments - 1) * side; }

  Axis axis;
  std::int64_t side;  ///< The outputs of a tile.
  std::int64_t segment_taps;
  std::int64_t segments;
  std::int64_t points;
  std::int64_t count;
};

/// The factor of a segment's tap in one of its points.
float kernel_factor(const RowTiles& tiles, std::int64_t point, std::int64_t tap);

/// An NHWC row of the input.
struct InputRow {
  const float* pixels;
  const float* zeros;  ///< A pixel of the padding.
  std::int64_t channels;
};

/// The points of some tiles, each with whole vectors of channels.
struct TilePoints {
  float* data;
  std::int64_t tile_stride;
  std::int64_t point_stride;
};

/// Some channels of an NHWC row of the output. `is_safe` has an entry for each pixel, and the others are not written.
struct OutputRow {
  float* pixels;
  const float* addend;
  const float* bias;
  const Epilogue* epilogue;
  const bool* is_safe;
  std::int64_t channels;
  std::int64_t pixel_stride;
};

/// The floats that `mark_safe_outputs` works in, for so many tiles.
std::int64_t marking_floats(const RowTiles& tiles, std::int64_t count);
/// Tells for each output of these tiles whether winograd_range.hpp finds its window safe.
void mark_safe_outputs(const RowTiles& tiles, Range range, const InputRow& row, const float* gains, float* workspace,
                       bool* is_safe);
void transform_row_input(const RowTiles& tiles, Range range, const InputRow& row, const TilePoints& points);
void transform_row_output(const RowTiles& tiles, Range range, const TilePoints& points, const OutputRow& row);

}  // namespace tenon::cpu::convolution::winograd
