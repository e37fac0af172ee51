// The three transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), each for one tile and many channels.
// A tile gives `side` x `side` outputs from `side + 2` x `side + 2` inputs, and has as many points as inputs.
#pragma once

#include <array>
#include <cstdint>

#include "gemm/epilogue.hpp"

namespace tenon::cpu::convolution::winograd {

inline constexpr std::size_t most_points = 36;

/// Channels are read from `pixels[point]`, and written to `points + point * point_stride` in whole vectors.
struct InputTile {
  std::array<const float*, most_points> pixels;
  std::int64_t channels;
  float* points;
  std::int64_t point_stride;
};

/// `rows` and `columns` count the outputs that lie inside the image. The steps hold for the addend too.
struct OutputTile {
  const float* points;
  std::int64_t point_stride;
  std::int64_t channels;
  const float* bias;
  const Epilogue* epilogue;
  const float* addend;
  float* output;
  std::int64_t rows;
  std::int64_t row_step;
  std::int64_t columns;
  std::int64_t column_step;
};

/// Turns `taps`, of shape [9][width], into one row of `width` floats per point. The width is whole vectors.
void transform_kernels(int side, const float* taps, std::int64_t width, float* points, std::int64_t point_stride);
/// Turns the 16 points of kernels for a side of 2 into the 36 for a side of 4. Each has `count` floats, in whole
/// vectors.
void enlarge_kernels(const float* small, float* large, std::int64_t count);
/// Gives each pixel the sum over its channels of |value| * lower gain, and returns the whole tile's sum of |value| *
/// upper gain. `gains` has all the upper ones and then all the lower ones.
float measure_pixels(int side, const InputTile& tile, const float* gains, float* magnitudes);
void transform_input(int side, const InputTile& tile);
void transform_output(int side, const OutputTile& tile);

}  // namespace tenon::cpu::convolution::winograd
