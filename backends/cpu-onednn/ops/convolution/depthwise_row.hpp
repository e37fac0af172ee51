// One output row of a depthwise convolution, or of one whose groups are narrower than a vector.
#pragma once

#include <cstdint>
#include <span>

#include "base/windows.hpp"
#include "gemm/epilogue.hpp"

namespace tenon::cpu::convolution {

/// A row of the input, and the row of the kernel that meets it.
struct SourceRow {
  const float* pixels;
  const float* weights;
  /// Which input channel of its group each output channel reads.
  std::int32_t member = 0;
};

/// Every operand has its channels last, so a stride is the distance between its pixels or taps.
struct DepthwiseRow {
  Axis width;
  std::int64_t channels = 0;
  std::int32_t group_channels = 1;  ///< Divides the lanes of a vector.
  std::span<const SourceRow> sources;
  std::int64_t input_stride = 0;
  std::int64_t weight_stride = 0;
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  const float* addend = nullptr;  ///< Optional, and laid out like the output, which it may be.
  float* output = nullptr;
  std::int64_t output_stride = 0;
};

void convolve(const DepthwiseRow& row);

}  // namespace tenon::cpu::convolution
