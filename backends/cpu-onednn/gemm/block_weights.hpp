// Weights of 2, 4 or 8 bits with a scale for each block of a column.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "gemm/weights.hpp"
#include "tenon/kit/codebooks.hpp"

namespace tenon::cpu {

/// weight = scale * (integer - zero point). Each array holds one column after another, padded to whole blocks.
struct BlockMatrix {
  std::int64_t depth;
  std::int64_t columns;
  int bits;
  std::int64_t block;                   ///< A power of two from 16 to `largest_block`.
  const std::byte* integers = nullptr;  ///< Unsigned, lowest bits first, at any address.
  std::vector<float> scales = {};
  std::vector<float> zero_points = {};  ///< Empty if all are in the middle of the integers' range.
  /// If set, weight = scale * codebook[integer], for 4 bits.
  const kit::Codebook* codebook = nullptr;
  bool is_high_nibble_first = false;
  std::int64_t column_padding = 0;  ///< Further bytes after the integers of each column.

  std::int64_t blocks() const { return divide_up(depth, block); }
  std::int64_t column_bytes() const { return blocks() * block * bits / 8 + column_padding; }
};

inline constexpr std::int64_t smallest_block = 16;
inline constexpr std::int64_t largest_block = 256;

inline bool is_block_size(std::int64_t size) {
  return size >= smallest_block && size <= largest_block && (size & (size - 1)) == 0;
}

/// The weights keep their width. They take a left operand of floats or, unless they have a codebook, of BlockRows.
std::unique_ptr<Weights> pack_block_weights(const BlockMatrix& matrix, kit::Host host);

}  // namespace tenon::cpu
