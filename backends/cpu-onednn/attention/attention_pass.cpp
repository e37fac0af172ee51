// Finds attention that is spelled out around a Softmax, with its scales, masks, transposes and caches.
#include <algorithm>
#include <numeric>
#include <utility>

#include "attention/attention.hpp"
#include "tenon/kit/pattern.hpp"
#include "tenon/kit/strides.hpp"
#include "widened.hpp"

namespace tenon::cpu {
namespace {

/// For each of batch, head, position and feature that an operand has, the axis of the tensor that holds it.
using Order = std::vector<std::int64_t>;

Order natural_order(std::int64_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

struct Source {
  std::size_t input = 0;
  Order order;
  std::optional<Memory::Cache> cache;
};

/// What a match keeps: positions among the fused node's inputs, outputs and members, and numbers.
struct Pattern {
  Source query;
  Source key;
  Source value;
  Order result_order;
  Attention attention;  ///< Without sizes.
  std::vector<std::size_t>
      repeats;  ///< Each is the first of three members: a Reshape, its Expand, and that one's input.
};

/// Whether [batch, heads, positions, features] became [batch, heads * copies, ...] by way of an axis of copies.
bool repeats_heads(kit::Node merge, kit::Node expand, kit::Node unsqueeze) {
  const auto [batch, heads, positions, features] = as_head_axes(unsqueeze.input(0).shape(), 1);
  const std::int64_t copies = expand.output().size(2);
  const auto has_shape = [](kit::Node node, std::initializer_list<std::int64_t> shape) {
    return std::equal(shape.begin(), shape.end(), node.output().shape().begin());
  };
  return has_shape(unsqueeze, {batch, heads, 1, positions, features}) &&
         has_shape(expand, {batch, heads, copies, positions, features}) &&
         has_shape(merge, {batch, heads * copies, positions, features});
}

std::unique_ptr<kit::Prepared> prepare(const Pattern& pattern, const kit::Preparation& node) {
  for (const std::size_t first : pattern.repeats) {
    if (!repeats_heads(node.member(first), node.member(first + 1), node.member(first + 2))) {
      kit::unsupported("an Expand does more than repeat heads");
    }
  }
  Attention attention = pattern.attention;
  attention.query = Heads::of(node, pattern.query.input, pattern.query.order);
  attention.key = {Heads::of(node, pattern.key.input, pattern.key.order), pattern.key.cache};
  attention.value = {Heads::of(node, pattern.value.input, pattern.value.order), pattern.value.cache};
  for (ScoreStep& step : attention.steps) {
    step.operand = Heads::of(node, step.operand.input);
  }
  const kit::Sizes shape = node.output().shape();
  attention.result_shape = as_head_axes(kit::permuted(shape, pattern.result_order), 1);
  attention.result_strides = as_head_axes(kit::permuted(kit::contiguous_strides(shape), pattern.result_order), 0);
  return prepare_attention(node, std::move(attention));
}

class Matcher {
 public:
  Matcher(const kit::Graph& graph, bool takes_caches) : graph_(graph), takes_caches_(takes_caches) {}

  std::optional<kit::Fusion> match(kit::Node softmax) {
    rank_ = softmax.input(0).rank();
    if (!is_float32_or_16(softmax.input(0).dtype()) || rank_ < 2 || rank_ > 4 || softmax.integer("axis") != rank_ - 1) {
      return std::nullopt;
    }
    fusion_.members.push_back(softmax);
    const kit::Node second = follow_weights(softmax.output());
    const kit::Node first = second ? trace_scores(softmax.input(0)) : kit::Node();
    if (!first || first.input(0).rank() != rank_ || first.input(1).rank() != rank_ || second.input(1).rank() != rank_) {
      return std::nullopt;
    }
    follow_result(second.output());
    pattern_.query = trace_operand(first.input(0), Role::query);
    pattern_.key = trace_operand(first.input(1), Role::key);
    pattern_.value = trace_operand(second.input(1), Role::value);
    fusion_.steps.prepare = [pattern = std::move(pattern_)](const kit::Preparation& node) {
      return prepare(pattern, node);
    };
    return std::move(fusion_);
  }

 private:
  enum class Role : std::uint8_t { query, key, value };

  static bool changes_nothing(kit::Node node) {
    return kit::only_reshapes(node) && node.same_shape(node.input(0), node.output());
  }

  /// The input that the node multiplies by a number, and that number.
  static std::optional<std::pair<kit::Tensor, float>> scaled_input(kit::Node node) {
    for (std::size_t input = 0; node && input < 2 && node.input(input); ++input) {
      if (const std::optional<kit::Scaling> scaling = kit::match_scaling(node, node.input(input))) {
        return std::pair(node.input(input), scaling->factor());
      }
    }
    return std::nullopt;
  }

  /// Goes from the Softmax to the product with the values, past Where(IsNaN(weights), 0, weights).
  kit::Node follow_weights(kit::Tensor weights) {
    if (!weights.is_result() && graph_.consumer_count(weights) == 2) {
      const kit::Node test = graph_.consumer(weights, graph_.consumer(weights, 0).is("IsNaN") ? 0 : 1);
      const kit::Node where = test.is("IsNaN") ? graph_.sole_consumer(test.output()) : kit::Node();
      if (!where.is("Where") || where.input(2) != weights || kit::scalar_constant(where, where.input(1)) != 0.0F) {
        return {};
      }
      pattern_.attention.replaces_nan = true;
      fusion_.members.insert(fusion_.members.end(), {test, where});
      weights = where.output();
    }
    kit::Node reader = graph_.sole_consumer(weights);
    for (; changes_nothing(reader); reader = graph_.sole_consumer(weights)) {
      fusion_.members.push_back(reader);
      weights = reader.output();
    }
    if (!reader.is("MatMul") || reader.input(1) == weights || weights.rank() != rank_) {
      return {};
    }
    fusion_.members.push_back(reader);
    return reader;
  }

  void follow_result(kit::Tensor result) {
    pattern_.result_order = natural_order(rank_);
    if (const kit::Node reader = graph_.sole_consumer(result);
        reader.is("Transpose") && reader.integers("perm").back() == rank_ - 1) {
      for (std::int64_t axis = 0; axis < rank_; ++axis) {
        pattern_.result_order[reader.integers("perm")[axis]] = axis;
      }
      fusion_.members.push_back(reader);
      result = reader.output();
    }
    fusion_.outputs.push_back(result);
  }

  /// Whether a value comes from a product by way of a few steps that could be changes to scores.
  bool leads_to_product(kit::Tensor value, int steps_left = 6) const {
    const kit::Node node = kit::private_producer(graph_, value);
    if (node.is("MatMul")) {
      return true;
    }
    const bool is_step = node.is("Add") || node.is("Where") || scaled_input(node) || changes_nothing(node);
    for (std::size_t input = 0; is_step && steps_left > 0 && input < node.input_count(); ++input) {
      if (leads_to_product(node.input(input), steps_left - 1)) {
        return true;
      }
    }
    return false;
  }

  /// Records the change that a node makes to the scores, and gives the scores before it.
  kit::Tensor take_score_step(kit::Node node, std::vector<ScoreStep>& steps) {
    if (const auto scaled = scaled_input(node)) {
      steps.push_back({ScoreStep::Kind::scale, scaled->second});
      return scaled->first;
    }
    if (node.is("Add") && node.input(0) != node.input(1)) {
      const std::size_t scores = leads_to_product(node.input(0)) ? 0 : 1;
      steps.push_back({ScoreStep::Kind::add, 0, {kit::enlist(fusion_.inputs, node.input(1 - scores))}});
      return node.input(scores);
    }
    for (std::size_t filled = 1; node.is("Where") && filled <= 2; ++filled) {
      if (const std::optional<float> filler = kit::scalar_constant(node, node.input(filled))) {
        const auto kind = filled == 1 ? ScoreStep::Kind::fill_where : ScoreStep::Kind::fill_unless;
        steps.push_back({kind, *filler, {kit::enlist(fusion_.inputs, node.input(0))}});
        return node.input(3 - filled);
      }
    }
    return changes_nothing(node) ? node.input(0) : kit::Tensor();
  }

  /// Goes from the Softmax back to the product of queries and keys.
  kit::Node trace_scores(kit::Tensor scores) {
    std::vector<ScoreStep>& steps = pattern_.attention.steps;
    kit::Node node = kit::private_producer(graph_, scores);
    for (; node && !node.is("MatMul"); node = scores ? kit::private_producer(graph_, scores) : kit::Node()) {
      fusion_.members.push_back(node);
      scores = take_score_step(node, steps);
    }
    fusion_.members.push_back(node);
    for (; !steps.empty() && steps.back().kind == ScoreStep::Kind::scale; steps.pop_back()) {
      pattern_.attention.scale *= steps.back().number;
    }
    std::reverse(steps.begin(), steps.end());
    return node;
  }

  /// Takes Reshape(Expand(Unsqueeze(heads))), whose sizes are checked once they are known.
  kit::Tensor take_repeat(kit::Node merge) {
    const kit::Node expand = merge.is("Reshape") ? kit::private_producer(graph_, merge.input(0)) : kit::Node();
    const kit::Node unsqueeze = expand.is("Expand") ? kit::private_producer(graph_, expand.input(0)) : kit::Node();
    if (rank_ != 4 || !kit::only_reshapes(unsqueeze) || unsqueeze.input(0).rank() != 4 ||
        unsqueeze.output().rank() != 5 || expand.output().rank() != 5 || unsqueeze.output().size(2) != 1) {
      return {};
    }
    pattern_.repeats.push_back(fusion_.members.size());
    fusion_.members.insert(fusion_.members.end(), {merge, expand, unsqueeze});
    return unsqueeze.input(0);
  }

  /// Takes Concat(past, fresh) along the positions, whose result others may read too.
  kit::Tensor take_cache(kit::Tensor present, Source& source) {
    const kit::Node concat = graph_.producer(present);
    // A float16 cache is cheaper to append to than to widen and round again.
    if (!takes_caches_ || !concat.is("Concat") || concat.input_count() != 2 || concat.integer("axis") != rank_ - 2 ||
        present.dtype() != DType::float32) {
      return {};
    }
    source.cache = {kit::enlist(fusion_.inputs, concat.input(0)), fusion_.outputs.size()};
    fusion_.members.push_back(concat);
    fusion_.outputs.push_back(present);
    return concat.input(1);
  }

  /// Takes the node that made `value` if the kernel can do its work, and gives what that node read.
  kit::Tensor take_producer(kit::Tensor value, Role role, Source& source) {
    const kit::Node node = kit::private_producer(graph_, value);
    if (node.is("Transpose")) {
      Order order = kit::permuted(node.integers("perm"), source.order);
      if ((role == Role::query || source.cache) && order.back() != rank_ - 1) {
        return {};
      }
      source.order = std::move(order);
      fusion_.members.push_back(node);
      return node.input(0);
    }
    if (const auto scaled = scaled_input(node); scaled && role != Role::value && !source.cache) {
      pattern_.attention.scale *= scaled->second;
      fusion_.members.push_back(node);
      return scaled->first;
    }
    if (changes_nothing(node)) {
      fusion_.members.push_back(node);
      return node.input(0);
    }
    if (role == Role::query || source.cache || source.order != natural_order(rank_)) {
      return {};
    }
    const kit::Tensor repeated = take_repeat(node);
    return repeated ? repeated : take_cache(value, source);
  }

  Source trace_operand(kit::Tensor value, Role role) {
    Source source{0, natural_order(rank_)};
    if (role == Role::key) {
      std::swap(source.order[rank_ - 2], source.order[rank_ - 1]);
    }
    while (const kit::Tensor earlier = take_producer(value, role, source)) {
      value = earlier;
    }
    source.input = kit::enlist(fusion_.inputs, value);
    return source;
  }

  const kit::Graph& graph_;
  bool takes_caches_;
  std::int64_t rank_ = 0;
  kit::Fusion fusion_{"ScaledDotProductAttention"};
  Pattern pattern_;
};

}  // namespace

void fuse_attention(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (!node.is("Softmax")) {
      return;
    }
    // The host refuses a cache from which, say, the mask is computed.
    for (const bool takes_caches : {true, false}) {
      std::optional<kit::Fusion> fusion = Matcher(graph, takes_caches).match(node);
      if (!fusion || graph.fuse(std::move(*fusion)).empty()) {
        return;
      }
    }
  });
}

}  // namespace tenon::cpu
