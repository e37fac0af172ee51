// Scaled dot-product attention on strided operands, with the scores of a few queries at a time kept in cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tenon/kit/attention.hpp"
#include "tenon/kit/attention_window.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// Sizes or strides along batch, head, position and feature. Scores have the keys in place of the features.
using HeadAxes = std::array<std::int64_t, 4>;

inline std::int64_t offset_of(const HeadAxes& strides, std::int64_t batch, std::int64_t head,
                              std::int64_t position = 0) {
  return batch * strides[0] + head * strides[1] + position * strides[2];
}

/// Pads a list of at most four values on the left.
HeadAxes as_head_axes(kit::Sizes values, std::int64_t filler);

/// An input of the node, seen as heads.
struct Heads {
  std::size_t input = 0;
  HeadAxes shape{};
  HeadAxes strides{};  ///< Zero along an axis of size 1.

  /// A dense input of rank 4 or less, whose axis `order[i]` becomes axis i.
  static Heads of(kit::Node node, std::size_t input, kit::Sizes order = {});
};

/// Keys or values. With a KV cache, they are appended to the past ones in an output, and all are attended to.
struct KeysOrValues {
  Heads fresh;
  std::optional<kit::KvCache> cache;
};

/// Several query heads may share one head of keys and values. The result is the first output.
struct Attention {
  Heads query;  ///< Its features are contiguous, as are the result's and those that go into a cache.
  KeysOrValues key;
  KeysOrValues value;
  HeadAxes result_shape{};
  HeadAxes result_strides{};
  float scale = 1;
  float softcap = 0;  ///< If positive, a scaled score becomes softcap * tanh(score / softcap).
  std::vector<kit::ScoreStep> steps;
  kit::AttentionWindow window;
  std::optional<std::size_t> key_counts_input;  ///< nonpad_kv_seqlen.
  /// Keeps the meaning of separate nodes: float16 steps round, and a query that sees no key gives NaN, not zeros.
  bool is_spelled_out = false;
  bool zeroes_nan = false;  ///< Weights that are NaN count as zero.
};

/// Declines operands that do not fit together in this form.
std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, Attention attention);

/// The standard Attention operator.
void add_attention_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
