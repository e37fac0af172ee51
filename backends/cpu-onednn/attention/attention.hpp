// Scaled dot-product attention on strided operands, with the scores of a few queries at a time kept in cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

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

/// Keys or values. With a cache, they are appended to the past ones in an output, and all of those are attended to.
struct Memory {
  struct Cache {
    std::size_t past_input;
    std::size_t present_output;
  };

  Heads fresh;
  std::optional<Cache> cache;
};

/// One change to the scores before the softmax.
struct ScoreStep {
  enum class Kind : std::uint8_t {
    scale,        ///< Times `number`.
    cap,          ///< number * tanh(score / number).
    add,          ///< Plus the operand.
    fill_where,   ///< `number` where the boolean operand is true.
    fill_unless,  ///< `number` where it is false.
  };

  Kind kind;
  float number = 0;
  Heads operand{};
};

/// Several query heads may share one head of keys and values. The result is the first output.
struct Attention {
  Heads query;  ///< Its features are contiguous, as are the result's and those that go into a cache.
  Memory key;
  Memory value;
  HeadAxes result_shape{};
  HeadAxes result_strides{};
  float scale = 1;
  std::vector<ScoreStep> steps;
  bool is_causal = false;     ///< Query i sees the past keys and the first i + 1 fresh ones.
  bool replaces_nan = false;  ///< Weights that are NaN count as zero.
};

/// Declines operands that do not fit together in this form.
std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, Attention attention);

/// The standard Attention operator.
void add_attention_kernel(kit::Registry& registry);
/// Attention that is spelled out in other operators.
void fuse_attention(const kit::Graph& graph);
void fuse_rotary_embeddings(const kit::Graph& graph);

}  // namespace tenon::cpu
