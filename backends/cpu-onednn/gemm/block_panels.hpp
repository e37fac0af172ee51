// How weights with a scale for each block are stored for the micro-kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemm/gemm.hpp"
#include "tenon/kit/codebooks.hpp"

namespace tenon::cpu {

/// A panel is a run of records, one for each block, so that it is read as a single stream. A record has the scales of
/// the panel's columns, then their zero points, and then their integers as rows of 32-bit words.
///
/// The lowest bits of a word's four bytes are four neighbours in its column, the next bits are the next four, and so
/// on. So a shift and a mask give the operand of one dot product.
struct BlockPanels {
  const std::byte* data;
  std::int64_t width;
  int bits;
  std::int64_t block;
  std::int64_t blocks;
  /// float32, or float16 or bfloat16 if that loses nothing. One row of inputs takes as long as reading the weights.
  DType scale_type;
  /// Likewise, or `none` if all are in the middle of the integers' range.
  DType zero_point_type;
  const kit::Codebook* codebook;

  std::int64_t scale_bytes() const { return width * bits_of(scale_type) / 8; }
  std::int64_t parameter_bytes() const { return scale_bytes() + width * bits_of(zero_point_type) / 8; }
  std::int64_t record_bytes() const { return parameter_bytes() + width * block * bits / 8; }
  /// For a column that starts a panel.
  const std::byte* panel_at(std::int64_t column) const { return data + column / width * blocks * record_bytes(); }
};

/// Multiplies floats by the columns from `first_column` on, which is the start of a panel.
void multiply_dequantized(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column);

}  // namespace tenon::cpu
