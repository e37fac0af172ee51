// Which keys each query of the Attention operator may see, whatever the elements of its mask are.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tenon/kit/node.hpp"

namespace tenon::kit {

/// The keys from `begin` up to, but without, `end`.
struct KeyRange {
  std::int64_t begin;
  std::int64_t end;
};

/// Combines is_causal, the sliding window, nonpad_kv_seqlen and the end of a short mask. It is plain data, so a
/// device's kernel can take it as an argument.
struct AttentionWindow {
  /// Wider than any tensor, and small enough to add a position to.
  static constexpr std::int64_t unbounded = std::int64_t{1} << 62;

  std::int64_t queries = 0;
  std::int64_t past_keys = 0;
  std::int64_t mask_width = unbounded;
  /// How far before and after its own position a query sees.
  std::int64_t left = unbounded;
  std::int64_t right = unbounded;

  /// For an Attention node whose sizes are known.
  static AttentionWindow of(Node node) {
    const auto bound = [&](const char* name) {
      return node.has(name) && node.integer(name) >= 0 ? std::min(node.integer(name), unbounded) : unbounded;
    };
    const Tensor mask = node.input(3);
    return {.queries = node.input(0).size(-2),
            .past_keys = node.input(4) ? node.input(4).size(2) : 0,
            .mask_width = mask && mask.rank() > 0 ? mask.size(-1) : unbounded,
            .left = bound("left_window_size"),
            .right = node.flag("is_causal") ? 0 : bound("right_window_size")};
  }

  /// `key_count` is the sample's nonpad_kv_seqlen if the node has that input (`is_padded`), and the queries are then
  /// the last of those positions. Otherwise it counts all keys, and the queries follow the past ones.
  constexpr KeyRange keys_of(std::int64_t query, std::int64_t key_count, bool is_padded) const {
    const std::int64_t position = query + (is_padded ? key_count - queries : past_keys);
    const std::int64_t end = std::max<std::int64_t>(std::min(std::min(key_count, mask_width), position + right + 1), 0);
    return {std::min(std::max<std::int64_t>(position - left, 0), end), end};
  }
};

/// Checks one element of nonpad_kv_seqlen.
inline std::int64_t checked_key_count(std::int64_t count, std::int64_t capacity) {
  if (count < 0 || count > capacity) {
    invalid("nonpad_kv_seqlen ", count, " is out of range for ", capacity, " keys");
  }
  return count;
}

}  // namespace tenon::kit
