// One output row of a depthwise convolution, or of one whose groups are no wider than a vector.
#pragma once

#include <cstdint>
#include <span>

#include "base/windows.hpp"
#include "gemm/epilogue.hpp"

namespace tenon::cpu::convolution {

/// A row of the input, and the row of the kernel that meets it.
struct SourceRow {
  const std::byte* pixels;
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
  /// Float32, or with groups of one channel and `GemmFormat::has_bfloat16`, bfloat16. Weights and sums stay float32.
  DType input_type = DType::float32;
  std::int64_t input_start = 0;  ///< From a source's `pixels` to its first pixel.
  std::int64_t input_stride = 0;
  std::int64_t weight_stride = 0;
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  const float* addend = nullptr;  ///< Optional, and laid out like the output, which it may be.
  Target output;                  ///< It may be bfloat16 if the input is, and the epilogue is at most a clamp.
  std::int64_t output_stride = 0;
};

void convolve(const DepthwiseRow& row);

}  // namespace tenon::cpu::convolution
