// The register-tiled product of pixels and packed weights, on which all but depthwise convolutions run.
#pragma once

#include <cstdint>

#include "codes/panels.hpp"
#include "convolution/epilogue.hpp"

namespace tenon::cpu::convolution {

/// The pixels that one tile of registers holds.
inline constexpr std::int64_t tile_rows = 6;

/// Weights are packed as panels of [terms][width] floats, one column per output channel. The last panel is only as
/// wide as its columns, rounded up to whole vectors with zeros.
struct PanelFormat {
  std::int64_t lanes;
  std::int64_t width;
  Quads quads;
};

/// The format for this processor.
PanelFormat panel_format();

/// output[row][column] = epilogue(bias[column] + the sum over segments and their terms of input * weight).
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t segments = 1;
  std::int64_t segment_terms = 0;

  /// Either rows of one segment, evenly spaced...
  const float* input = nullptr;
  std::int64_t input_stride = 0;
  /// ...or a table of [segments][rows] addresses.
  const float* const* gather = nullptr;
  std::int64_t gather_stride = 0;
  /// The address in the table at which all terms are zero, if any. A tile skips a segment in which all its rows have
  /// it.
  const float* zeros = nullptr;
  std::int64_t input_offset = 0;  ///< Where the terms start in each row or segment.

  const float* weights = nullptr;
  const float* bias = nullptr;  ///< Optional. It is read in whole vectors, so it needs room after its end.
  const Epilogue* epilogue = nullptr;
  const float* addend = nullptr;  ///< Optional, and laid out like the output, which it may be.
  float* output = nullptr;
  std::int64_t output_stride = 0;

  /// The exact sums of integer terms are multiplied by a scale for each column, which has room like the bias. Without
  /// one, they are stored as int32 and must have no epilogue.
  Terms terms = Terms::floats;
  const float* code_scale = nullptr;
  const CodePanel* code_panels = nullptr;
  std::int32_t input_zero = 0;

  /// Set for weights that are too large to stay in the cache: each panel is then used up before the next, and the
  /// memory after it is fetched meanwhile. Otherwise each tile of rows meets all panels, and outputs leave in order.
  bool streams_weights = false;
};

void multiply(const Product& product);

}  // namespace tenon::cpu::convolution
