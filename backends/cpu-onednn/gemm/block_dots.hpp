// Multiplies by BlockPanels in int8, with inputs that are quantized in the same blocks as the weights.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemm/block_panels.hpp"

namespace tenon::cpu {

/// A left operand for weights of this width and block size, like the Q8_1 of llama.cpp. Each block of a row is a header
/// and then its int8 values. A Gemm takes it as int8, with `row_bytes` for its stride.
struct BlockRows {
  struct Header {
    float scale;
    /// What a dot product with the weights' unsigned integers starts from, to take off the middle of their range.
    std::int32_t offset;
    /// The same for a dot product that is taken in pairs, by Winograd's identity.
    std::int32_t paired_offset;
  };

  int bits = 0;
  std::int64_t block = 0;

  std::int64_t block_bytes() const { return std::int64_t{sizeof(Header)} + block; }
  std::int64_t row_bytes(std::int64_t depth) const { return divide_up(depth, block) * block_bytes(); }
  bool operator==(const BlockRows&) const = default;
};

/// A block with one infinity gives the results that floats would. With more, or with a NaN, it gives NaN.
void quantize_rows(BlockRows format, const float* values, std::int64_t rows, std::int64_t depth, std::byte* target);

/// Multiplies such rows by the columns from `first_column` on, which is the start of a panel.
void multiply_block_rows(const Gemm& gemm, const BlockPanels& right, std::int64_t first_column);

}  // namespace tenon::cpu
