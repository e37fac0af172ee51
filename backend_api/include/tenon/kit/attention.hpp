// Finds scaled dot-product attention that an exporter has spelled out around a Softmax:
//
//   MatMul(Softmax(mask(scale * MatMul(queries, keys))), values)
//
// A pass says in `AttentionOptions` which of the neighbouring nodes its kernel can absorb, and gets a plain
// description:
//
//   if (auto match = match_attention(graph, node, {.most_masks = 1}); match && my_kernel_takes(match->pattern)) {
//     match->fusion.steps.prepare = [pattern = match->pattern](const Preparation& fused) { ... };
//     graph.fuse(std::move(match->fusion));
//   }
//
// The kernel must keep the meaning of the nodes. Unlike in the Attention operator, a row of scores that are all minus
// infinity gives NaN, and the result of each `ScoreStep` has the operands' element type.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tenon/kit/pattern.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::kit {

/// What a match may include. The nodes that it may not stay outside, and their results become its inputs.
struct AttentionOptions {
  std::size_t most_masks = 4;
  /// Transposes of the queries, the values and the result. Those of the keys are always included.
  bool transposes = true;
  /// Transposes after which the features of a query, of a result, or of a new entry of a KV cache are not contiguous.
  bool strided_features = true;
  /// Reshape(Expand(Unsqueeze(x))), by which grouped-query attention repeats the heads of keys and values.
  bool repeated_heads = false;
  /// Concat(past, new) along the positions, whose result becomes an output too.
  bool kv_caches = false;
};

/// Where the past and the present keys or values are, among a node's inputs and outputs.
struct KvCache {
  std::size_t past_input;
  std::size_t present_output;
};

/// The queries, the keys or the values: a stack of [position, feature] matrices, which broadcasts as in MatMul.
struct AttentionOperand {
  std::size_t input = 0;
  /// Axis i of that stack is axis `order[i]` of the input.
  std::vector<std::int64_t> order;
  /// With a cache, the input holds only the new positions. The past and the present are in the stack's own order.
  std::optional<KvCache> cache;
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
};

/// It holds only numbers and positions among the fusion's inputs, outputs and members, so a kernel may keep it.
struct AttentionPattern {
  AttentionOperand query;
  AttentionOperand key;
  AttentionOperand value;
  /// As an operand's `order`, for the first output.
  std::vector<std::int64_t> result_order;
  /// All the constant factors of the queries, of the keys, and of the scores before their first mask.
  float scale = 1;
  std::vector<ScoreStep> steps;
  /// Whether Where(IsNaN(weights), 0, weights) follows the Softmax, as in PyTorch's exports.
  bool zeroes_nan = false;
  /// The members that are Reshapes of repeated heads. The Expand and the Unsqueeze follow each.
  std::vector<std::size_t> repeats;

  /// Whether those members are sure to do no more than repeat each head. Symbolic sizes may not show it, so ask in
  /// `prepare`. `member` gives the member at a position.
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

struct AttentionMatch {
  Fusion fusion;  ///< Complete but for its steps. The Softmax is its first member.
  AttentionPattern pattern;
};

namespace detail {

class AttentionMatcher {
 public:
  AttentionMatcher(const Graph& graph, const AttentionOptions& options) : graph_(graph), options_(options) {}

  std::optional<AttentionMatch> match(Node softmax) {
    take(softmax);
    const Node mixing = follow_weights(softmax.output());
    const Node scoring = mixing ? trace_scores(softmax.input(0)) : Node();
    if (!scoring) {
      return std::nullopt;
    }
    follow_result(mixing.output());
    pattern_.query = trace_operand(scoring.input(0), Role::query);
    pattern_.key = trace_operand(scoring.input(1), Role::key);
    pattern_.value = trace_operand(mixing.input(1), Role::value);
    // A kernel scales after its matmul, which could overflow or underflow without an extreme factor before it.
    if (const float size = std::abs(pattern_.scale); size < 0x1p-32F || size > 0x1p32F || std::isnan(size)) {
      return std::nullopt;
    }
    return AttentionMatch{std::move(fusion_), std::move(pattern_)};
  }

 private:
  enum class Role : std::uint8_t { query, key, value };
  using Order = std::vector<std::int64_t>;

  static Order natural_order(std::int64_t rank) {
    Order order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  static bool is_matrix_matmul(Node node) {
    return node.is("MatMul") && node.input(0).rank() >= 2 && node.input(1).rank() >= 2;
  }

  static bool changes_nothing(Node node) {
    return only_reshapes(node) && node.same_shape(node.input(0), node.output());
  }

  /// The input that the node multiplies by a number, and that number.
  static std::optional<std::pair<Tensor, float>> scaled_input(Node node) {
    for (std::size_t input = 0; node && input < 2 && node.input(input); ++input) {
      if (const std::optional<Scaling> scaling = match_scaling(node, node.input(input))) {
        return std::pair(node.input(input), scaling->factor());
      }
    }
    return std::nullopt;
  }

  Node take(Node node) { return fusion_.members.emplace_back(node); }

  /// Goes from the Softmax to the matmul with the values.
  Node follow_weights(Tensor weights) {
    if (!weights.is_result() && graph_.consumer_count(weights) == 2) {
      const Node test = graph_.consumer(weights, graph_.consumer(weights, 0).is("IsNaN") ? 0 : 1);
      const Node where = test.is("IsNaN") ? graph_.sole_consumer(test.output()) : Node();
      if (!where.is("Where") || where.input(2) != weights || scalar_constant(where, where.input(1)) != 0.0F) {
        return {};
      }
      pattern_.zeroes_nan = true;
      take(test);
      weights = take(where).output();
    }
    Node reader = graph_.sole_consumer(weights);
    while (changes_nothing(reader)) {
      weights = take(reader).output();
      reader = graph_.sole_consumer(weights);
    }
    return is_matrix_matmul(reader) && reader.input(1) != weights ? take(reader) : Node();
  }

  void follow_result(Tensor result) {
    const std::int64_t rank = result.rank();
    pattern_.result_order = natural_order(rank);
    const Node reader = graph_.sole_consumer(result);
    if (options_.transposes && reader.is("Transpose") &&
        (options_.strided_features || reader.integers("perm").back() == rank - 1)) {
      for (std::int64_t axis = 0; axis < rank; ++axis) {
        pattern_.result_order[reader.integers("perm")[axis]] = axis;
      }
      result = take(reader).output();
    }
    fusion_.outputs.push_back(result);
  }

  /// Whether a value comes from a matmul by way of a few nodes that could be changes to scores.
  bool leads_to_matmul(Tensor value, std::size_t masks_left, int steps_left = 6) const {
    const Node node = private_producer(graph_, value);
    if (node.is("MatMul")) {
      return true;
    }
    const bool is_mask = (node.is("Add") || node.is("Where")) && masks_left > 0;
    const bool is_step = is_mask || scaled_input(node) || changes_nothing(node);
    for (std::size_t input = 0; is_step && steps_left > 0 && input < node.input_count(); ++input) {
      if (leads_to_matmul(node.input(input), masks_left - (is_mask ? 1 : 0), steps_left - 1)) {
        return true;
      }
    }
    return false;
  }

  /// Records the change that a node makes to the scores, and gives the scores before it.
  Tensor take_score_step(Node node) {
    take(node);
    if (const auto scaled = scaled_input(node)) {
      pattern_.steps.push_back({ScoreStep::Kind::scale, scaled->second});
      return scaled->first;
    }
    if (changes_nothing(node)) {
      return node.input(0);
    }
    if (++masks_ > options_.most_masks) {
      return {};
    }
    if (node.is("Add") && node.input(0) != node.input(1)) {
      const std::size_t scores = leads_to_matmul(node.input(0), options_.most_masks - masks_) ? 0 : 1;
      pattern_.steps.push_back({ScoreStep::Kind::add, 0, enlist(fusion_.inputs, node.input(1 - scores))});
      return node.input(scores);
    }
    for (std::size_t filled = 1; node.is("Where") && filled <= 2; ++filled) {
      if (const std::optional<float> filler = scalar_constant(node, node.input(filled))) {
        const auto kind = filled == 1 ? ScoreStep::Kind::fill_where : ScoreStep::Kind::fill_unless;
        pattern_.steps.push_back({kind, *filler, enlist(fusion_.inputs, node.input(0))});
        return node.input(3 - filled);
      }
    }
    return {};
  }

  /// Goes from the Softmax back to the matmul of queries and keys.
  Node trace_scores(Tensor scores) {
    Node node = private_producer(graph_, scores);
    while (node && !node.is("MatMul")) {
      scores = take_score_step(node);
      node = scores ? private_producer(graph_, scores) : Node();
    }
    std::vector<ScoreStep>& steps = pattern_.steps;
    for (; !steps.empty() && steps.back().kind == ScoreStep::Kind::scale; steps.pop_back()) {
      pattern_.scale *= steps.back().number;
    }
    std::ranges::reverse(steps);
    return is_matrix_matmul(node) ? take(node) : Node();
  }

  Tensor take_repeat(Node merge) {
    const Node expand = merge.is("Reshape") ? private_producer(graph_, merge.input(0)) : Node();
    const Node unsqueeze = expand.is("Expand") ? private_producer(graph_, expand.input(0)) : Node();
    if (!options_.repeated_heads || !only_reshapes(unsqueeze) || merge.output().rank() != 4 ||
        expand.output().rank() != 5 || unsqueeze.output().rank() != 5 || unsqueeze.output().size(2) != 1 ||
        unsqueeze.input(0).rank() != 4) {
      return {};
    }
    pattern_.repeats.push_back(fusion_.members.size());
    take(merge);
    take(expand);
    return take(unsqueeze).input(0);
  }

  Tensor take_cache(Tensor present, AttentionOperand& operand) {
    const Node concat = graph_.producer(present);
    if (!options_.kv_caches || !concat.is("Concat") || concat.input_count() != 2 ||
        concat.integer("axis") != present.rank() - 2) {
      return {};
    }
    operand.cache = {enlist(fusion_.inputs, concat.input(0)), fusion_.outputs.size()};
    fusion_.outputs.push_back(present);
    return take(concat).input(1);
  }

  /// Takes the node that made `value` if the kernel can do its work, and gives what that node read.
  Tensor take_producer(Tensor value, Role role, AttentionOperand& operand) {
    const Node node = private_producer(graph_, value);
    if (node.is("Transpose")) {
      Order order = permuted(node.integers("perm"), operand.order);
      const bool needs_rows = !options_.strided_features && (role == Role::query || operand.cache);
      if ((role != Role::key && !options_.transposes) || (needs_rows && order.back() != value.rank() - 1)) {
        return {};
      }
      operand.order = std::move(order);
      return take(node).input(0);
    }
    if (const auto scaled = scaled_input(node); scaled && role != Role::value && !operand.cache) {
      pattern_.scale *= scaled->second;
      take(node);
      return scaled->first;
    }
    if (changes_nothing(node)) {
      return take(node).input(0);
    }
    if (role == Role::query || operand.cache || !std::ranges::is_sorted(operand.order)) {
      return {};
    }
    const Tensor repeated = take_repeat(node);
    return repeated ? repeated : take_cache(value, operand);
  }

  AttentionOperand trace_operand(Tensor value, Role role) {
    AttentionOperand operand{0, natural_order(value.rank())};
    if (role == Role::key) {
      std::swap(operand.order[value.rank() - 2], operand.order.back());
    }
    while (const Tensor earlier = take_producer(value, role, operand)) {
      value = earlier;
    }
    operand.input = enlist(fusion_.inputs, value);
    return operand;
  }

  const Graph& graph_;
  AttentionOptions options_;
  std::size_t masks_ = 0;
  Fusion fusion_{"ScaledDotProductAttention"};
  AttentionPattern pattern_;
};

}  // namespace detail

/// The attention around a node, if that is a Softmax of float32, float16 or bfloat16 along the last axis. The host may
/// still refuse the fusion, as when the mask is computed from a KV cache that the match includes.
inline std::optional<AttentionMatch> match_attention(const Graph& graph, Node node,
                                                     const AttentionOptions& options = {}) {
  if (!node.is("Softmax") || node.output().dtype() == DType::float64 ||
      node.integer("axis") != node.output().rank() - 1) {
    return std::nullopt;
  }
  return detail::AttentionMatcher(graph, options).match(node);
}

}  // namespace tenon::kit
