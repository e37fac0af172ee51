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

#include "tenon/kit/attention_pattern.hpp"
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
  /// The Split of one projection into the queries, the keys and the values, with the Reshapes that make their heads.
  bool packed_projections = false;
  /// Whether a match may start from an Attention operator of rank 4, in place of a Softmax. The kernel then follows
  /// that operator, whose attributes it reads from the first member.
  bool attention_operator = false;
};

struct AttentionMatch {
  Fusion fusion;  ///< Complete but for its steps. The Softmax or the Attention is its first member.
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
    return finish();
  }

  std::optional<AttentionMatch> match_operator(Node attention) {
    if (attention.output().rank() != 4 || attention.output(3) ||
        static_cast<bool>(attention.input(4)) != static_cast<bool>(attention.output(1)) ||
        static_cast<bool>(attention.input(5)) != static_cast<bool>(attention.output(2))) {
      return std::nullopt;
    }
    follow_result(take(attention).output());
    if (const Tensor mask = attention.input(3)) {
      pattern_.steps.push_back(ScoreStep::of_operator_mask(mask, enlist(fusion_.inputs, mask)));
    }
    if (const Tensor counts = attention.input(6)) {
      pattern_.key_counts_input = enlist(fusion_.inputs, counts);
    }
    const auto trace = [&](std::size_t input, Role role) {
      AttentionOperand operand{0, natural_order(4)};
      if (role != Role::query && attention.output(input)) {
        operand.cache = {enlist(fusion_.inputs, attention.input(input + 3)), fusion_.outputs.size()};
        fusion_.outputs.push_back(attention.output(input));
      }
      return trace_from(attention.input(input), role, std::move(operand));
    };
    pattern_.query = trace(0, Role::query);
    pattern_.key = trace(1, Role::key);
    pattern_.value = trace(2, Role::value);
    return finish();
  }

 private:
  enum class Role : std::uint8_t { query, key, value };
  using Order = std::vector<std::int64_t>;

  std::optional<AttentionMatch> finish() {
    const bool is_packed = pattern_.query.part.has_value();
    if (pattern_.key.part.has_value() != is_packed || pattern_.value.part.has_value() != is_packed) {
      return std::nullopt;
    }
    // A kernel applies all the factors in one place, where an extreme one could overflow or underflow.
    if (const float size = std::abs(pattern_.scale); size < 0x1p-32F || size > 0x1p32F || std::isnan(size)) {
      return std::nullopt;
    }
    return AttentionMatch{std::move(fusion_), std::move(pattern_)};
  }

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

  /// Whether the first `count` sizes of two values, or for a negative count the last ones, are sure to be the same.
  static bool share_sizes(Node node, Tensor left, Tensor right, std::int64_t count) {
    bool same = std::min(left.rank(), right.rank()) >= std::abs(count);
    for (std::int64_t axis = std::min<std::int64_t>(count, 0); same && axis < std::max<std::int64_t>(count, 0);
         ++axis) {
      same = node.same_size(left, axis, right, axis);
    }
    return same;
  }

  /// PyTorch's exporter transposes the keys as Reshape(Transpose(Reshape(x))), with batch and heads merged in between.
  Tensor take_merged_transpose(Node last, AttentionOperand& operand) {
    const Node swap = last.is("Reshape") ? private_producer(graph_, last.input(0)) : Node();
    const Node first = swap.is("Transpose") ? private_producer(graph_, swap.input(0)) : Node();
    if (operand.cache || !first.is("Reshape") || !std::ranges::equal(swap.integers("perm"), Order{0, 2, 1}) ||
        first.input(0).rank() != 4 || last.output().rank() != 4 ||
        !share_sizes(last, first.input(0), first.output(), -2) ||
        !share_sizes(last, last.input(0), last.output(), -2) || !share_sizes(last, first.input(0), last.output(), 2)) {
      return {};
    }
    operand.order = permuted(Order{0, 1, 3, 2}, operand.order);
    take(last);
    take(swap);
    return take(first).input(0);
  }

  Tensor take_packed_part(Tensor heads, AttentionOperand& operand) {
    const Node reshape = options_.packed_projections ? private_producer(graph_, heads) : Node();
    const Node split = reshape.is("Reshape") ? private_producer(graph_, reshape.input(0)) : Node();
    if (!split.is("Split") || split.output_count() != 3 || !split.output(0) || !split.output(1) || heads.rank() != 4 ||
        split.input(0).rank() != 3 || split.integer("axis") != 2 || heads.size(2) < 1 || heads.size(3) < 1 ||
        heads.size(2) * heads.size(3) != reshape.input(0).size(2) ||
        !share_sizes(reshape, heads, reshape.input(0), 2)) {
      return heads;
    }
    take(reshape);
    operand.part = {enlist(fusion_.members, split), 0, heads.size(3)};
    while (split.output(operand.part->split_output) != reshape.input(0)) {
      ++operand.part->split_output;
    }
    return split.input(0);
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
    // Heads may be merged for MultiHeadAttention, whose decomposition splits them again.
    if (const Node merge = node.is("Reshape") ? private_producer(graph_, node.input(0)) : Node();
        merge.is("Reshape") && node.same_shape(merge.input(0), value)) {
      take(node);
      return take(merge).input(0);
    }
    if (const Tensor keys = role == Role::key ? take_merged_transpose(node, operand) : Tensor()) {
      return keys;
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
    return trace_from(value, role, std::move(operand));
  }

  AttentionOperand trace_from(Tensor value, Role role, AttentionOperand operand) {
    while (const Tensor earlier = take_producer(value, role, operand)) {
      value = earlier;
    }
    operand.input = enlist(fusion_.inputs, take_packed_part(value, operand));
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
  if (options.attention_operator && node.is("Attention")) {
    return detail::AttentionMatcher(graph, options).match_operator(node);
  }
  if (!node.is("Softmax") || node.output().dtype() == DType::float64 ||
      node.integer("axis") != node.output().rank() - 1) {
    return std::nullopt;
  }
  return detail::AttentionMatcher(graph, options).match(node);
}

}  // namespace tenon::kit
