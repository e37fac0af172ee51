// The dot products of one column of x with many planes of signs, by table look-up.
//
// A vector register of 2^b floats holds every signed sum of b elements of x. One permutation then looks up b
// bits of as many planes as the register has lanes. No weight is ever turned into a float.
#pragma once

#include <cstdint>

namespace tenon::bcq {

/// The routines for the widest vectors that this processor has.
struct SignedSums {
  /// The planes in a block. Their words are interleaved: word w of plane p is at w * block_planes + p.
  std::int64_t block_planes;
  /// The floats of the tables for one word, which is 32 elements of x.
  std::int64_t floats_per_word;
  /// Fills the tables for `count` elements that are `stride` apart. Those up to the word's end count as zeros.
  void (*tabulate)(const float* x, std::int64_t stride, std::int64_t count, float* tables);
  /// Writes one sum for each plane of the block.
  void (*sum_block)(const std::uint32_t* block, std::int64_t words, const float* tables, float* sums);
};

SignedSums signed_sums();

}  // namespace tenon::bcq
