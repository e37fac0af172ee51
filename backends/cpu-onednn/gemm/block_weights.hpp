// Weights of 4 or 8 bits with a scale for each block of a column, multiplied by float32 inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "gemm/weights.hpp"

namespace tenon::cpu {

/// weight = scale * (integer - zero point). Each array holds one column after another, padded to whole blocks.
struct BlockMatrix {
  std::int64_t depth;
  std::int64_t columns;
  int bits;
  std::int64_t block;                   ///< A power of two from 16 to `largest_block`.
  const std::byte* integers = nullptr;  ///< Unsigned, lowest bits first, at any address.
  std::vector<float> scales;
  std::vector<float> zero_points;  ///< Empty if all are in the middle of the integers' range.

  std::int64_t blocks() const { return divide_up(depth, block); }
};

inline constexpr std::int64_t largest_block = 256;

inline bool is_block_size(std::int64_t size) { return size >= 16 && size <= largest_block && (size & (size - 1)) == 0; }

std::unique_ptr<Weights> pack_block_weights(const BlockMatrix& matrix, kit::Host host);

}  // namespace tenon::cpu
