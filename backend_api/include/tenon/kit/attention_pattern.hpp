// The description of attention that `match_attention` gives, from which a kernel finds its operands.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "tenon/kit/views.hpp"

namespace tenon::kit {

/// Where the past and the present keys or values are, among a node's inputs and outputs.
struct KvCache {
  std::size_t past_input;
  std::size_t present_output;
};

/// One of the three projections that lie side by side in an input [batch, position, feature].
struct PackedPart {
  std::size_t split_member;
  std::size_t split_output;
  std::int64_t features;  ///< Of each head.

  /// The part as [batch, position, head, feature], in a fused node whose sizes are known.
  StridedView view_in(Node fused) const {
    const Node split = fused.member(split_member);
    std::int64_t start = 0;
    for (std::size_t earlier = 0; earlier < split_output; ++earlier) {
      start += split.output(earlier).size(2);
    }
    const std::int64_t width = split.output(split_output).size(2);
    return StridedView::contiguous(split.input(0).shape()).sliced(2, start, width).unflattened(2, width / features);
  }
};

/// The queries, the keys or the values: a stack of [position, feature] matrices, which broadcasts as in MatMul.
struct AttentionOperand {
  std::size_t input = 0;
  /// Axis i of that stack is axis `order[i]` of the input.
  std::vector<std::int64_t> order;
  /// With a cache, the input holds only the new positions. The past and the present are in the stack's own order.
  std::optional<KvCache> cache;
  /// If it is set, `order` applies to this part of the input.
  std::optional<PackedPart> part;
};

/// One change to the scores before the Softmax.
struct ScoreStep {
  enum class Kind : std::uint8_t {
    scale,        ///< Times `number`.
    add,          ///< Plus the mask.
    fill_where,   ///< `number` where the boolean mask is true.
    fill_unless,  ///< `number` where it is false.
  };

  Kind kind;
  float number = 0;
  std::size_t mask_input = 0;  ///< The mask and the scores broadcast against each other.

  /// What the Attention operator does with its mask.
  static ScoreStep of_operator_mask(Tensor mask, std::size_t input) {
    return {mask.dtype() == DType::boolean ? Kind::fill_unless : Kind::add, -std::numeric_limits<float>::infinity(),
            input};
  }
};

/// It holds only numbers and positions among the fusion's inputs, outputs and members, so a kernel may keep it.
struct AttentionPattern {
  AttentionOperand query;
  AttentionOperand key;
  AttentionOperand value;
  /// As an operand's `order`, for the first output.
  std::vector<std::int64_t> result_order;
  /// All the constant factors of the queries, of the keys, and of the scores before their first mask. An
  /// Attention operator's own scale is not among them.
  float scale = 1;
  std::vector<ScoreStep> steps;
  /// Whether Where(IsNaN(weights), 0, weights) follows the Softmax, as in PyTorch's exports.
  bool zeroes_nan = false;
  /// The members that are Reshapes of repeated heads. The Expand and the Unsqueeze follow each.
  std::vector<std::size_t> repeats;
  /// An Attention operator's nonpad_kv_seqlen.
  std::optional<std::size_t> key_counts_input;

  /// How many of the operands, pasts and masks are this input.
  std::int64_t readers_of(std::size_t input) const {
    std::int64_t count = std::ranges::count_if(
        steps, [&](const ScoreStep& step) { return step.kind != ScoreStep::Kind::scale && step.mask_input == input; });
    for (const AttentionOperand* operand : {&query, &key, &value}) {
      count += (operand->input == input ? 1 : 0) + (operand->cache && operand->cache->past_input == input ? 1 : 0);
    }
    return count;
  }

  /// Whether the members in `repeats` are sure to do no more than repeat each head. Symbolic sizes may not show it, so
  /// ask in `prepare`. `member` gives the member at a position.
  template <typename Member>
  bool only_repeats_heads(const Member& member) const {
    return std::ranges::all_of(repeats, [&](std::size_t first) {
      const Node merge = member(first);
      const Tensor heads = member(first + 2).input(0);
      const Tensor split = member(first + 2).output();
      const auto keeps = [&](std::int64_t axis) {
        return merge.same_size(heads, axis, split, axis) && merge.same_size(heads, axis, merge.input(0), axis) &&
               (axis == 1 || merge.same_size(heads, axis, merge.output(), axis));
      };
      return keeps(0) && keeps(1) && keeps(-2) && keeps(-1);
    });
  }
};

}  // namespace tenon::kit
