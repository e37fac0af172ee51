// Fuses the matmuls of two quantized activations: each pair around a Softmax as attention, and the rest one by one.
#include <numeric>
#include <utility>

#include "int8/parameters.hpp"
#include "int8/quantizers.hpp"
#include "ops/quantized/attention.hpp"
#include "ops/quantized/kernels.hpp"
#include "passes/passes.hpp"

namespace tenon::cpu {
namespace {

using QuantizedPair = std::array<QuantizedValue, 2>;

std::optional<QuantizedPair> quantized_pair(const kit::Graph& graph, kit::Node node) {
  if (!node.is("MatMul") && !node.is("QLinearMatMul")) {
    return std::nullopt;
  }
  const std::optional<QuantizedValue> left = quantized_operand(graph, node, 0);
  const std::optional<QuantizedValue> right = quantized_operand(graph, node, 1);
  return left && right ? std::optional(QuantizedPair{*left, *right}) : std::nullopt;
}

class QuantizedAttentionMatcher {
 public:
  explicit QuantizedAttentionMatcher(const kit::Graph& graph) : graph_(graph) {}

  /// `scoring` would be the matmul of the queries and the keys.
  std::optional<kit::Fusion> match(kit::Node scoring) {
    const std::optional<QuantizedPair> scored = matrices_of(scoring);
    members_ = {scoring};
    const std::optional<QuantizedPair> mixed = scored && follow_scores() ? follow_weights() : std::nullopt;
    if (!mixed) {
      return std::nullopt;
    }
    const kit::Tensor output = follow_result();
    trace_operand(0, scored->front());
    trace_operand(1, scored->back());
    trace_operand(2, mixed->back());
    return kit::Fusion{"QuantizedAttention", members_, inputs_, {output}, quantized_attention_steps(std::move(form_))};
  }

 private:
  using Order = std::vector<std::int64_t>;
  /// Looking no further keeps the pass linear.
  static constexpr std::size_t most_steps = 12;

  static Order natural_order(kit::Tensor value) {
    Order order(value.rank());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  std::optional<QuantizedPair> matrices_of(kit::Node matmul) const {
    const std::optional<QuantizedPair> pair = quantized_pair(graph_, matmul);
    return pair && pair->front().tensor.rank() >= 2 && pair->back().tensor.rank() >= 2 ? pair : std::nullopt;
  }

  kit::Tensor latest() const { return members_.back().output(); }
  kit::Node next() const { return graph_.sole_consumer(latest()); }

  /// Goes from the first matmul up to and including the Softmax.
  bool follow_scores() {
    while (form_.steps.size() < most_steps) {
      if (const std::optional<Quantization> rounding = take_output_quantizers(graph_, members_)) {
        form_.steps.push_back({fake_quantize(*rounding)});
      } else if (const std::optional<ActivationMatch> function = match_activation(graph_, latest())) {
        form_.steps.push_back({function->activation});
        members_.insert(members_.end(), function->members.begin(), function->members.end());
      } else if (!take_mask(next())) {
        break;
      }
      if (latest().dtype() != DType::float32) {
        return false;
      }
    }
    const kit::Node softmax = next();
    if (!softmax.is("Softmax") || softmax.integer("axis") != latest().rank() - 1) {
      return false;
    }
    members_.push_back(softmax);
    return true;
  }

  bool take_mask(kit::Node node) {
    using enum kit::ScoreStep::Kind;
    const kit::Tensor scores = latest();
    if (node.is("Add") && node.input(0) != node.input(1)) {
      form_.steps.push_back({{}, {add, 0, kit::enlist(inputs_, kit::other_input(node, scores))}});
    } else if (const auto filler = node.is("Where")
                                       ? kit::scalar_constant(node, node.input(node.input(1) == scores ? 2 : 1))
                                       : std::nullopt) {
      const auto kind = node.input(1) == scores ? fill_unless : fill_where;
      form_.steps.push_back({{}, {kind, *filler, kit::enlist(inputs_, node.input(0))}});
    } else {
      return false;
    }
    members_.push_back(node);
    return true;
  }

  /// PyTorch's exports follow the Softmax with Where(IsNaN(weights), 0, weights).
  void take_nan_guard() {
    const kit::Tensor weights = latest();
    if (weights.is_result() || graph_.consumer_count(weights) != 2) {
      return;
    }
    const kit::Node test = graph_.consumer(weights, graph_.consumer(weights, 0).is("IsNaN") ? 0 : 1);
    const kit::Node where = test.is("IsNaN") ? graph_.sole_consumer(test.output()) : kit::Node();
    if (where.is("Where") && where.input(2) == weights && kit::scalar_constant(where, where.input(1)) == 0.0F) {
      members_.insert(members_.end(), {test, where});
      form_.zeroes_nan = true;
    }
  }

  /// Goes from the Softmax up to and including the matmul with the values, and gives its operands.
  std::optional<QuantizedPair> follow_weights() {
    take_nan_guard();
    const std::optional<Quantization> rounding = take_output_quantizers(graph_, members_);
    if (rounding && per_tensor_quantization(next(), "DequantizeLinear") == rounding) {
      members_.push_back(next());
    }
    const std::optional<QuantizedPair> pair = rounding ? matrices_of(next()) : std::nullopt;
    if (!pair || pair->back().tensor == latest() || pair->front().quantization != rounding) {
      return std::nullopt;
    }
    form_.weights = *rounding;
    members_.push_back(next());
    return pair;
  }

  kit::Tensor follow_result() {
    form_.result = take_output_quantizers(graph_, members_);
    if (form_.result && !is_8_bit(latest().dtype())) {
      form_.stored_result = per_tensor_quantization(next(), "QuantizeLinear");
    }
    if (form_.stored_result) {
      members_.push_back(next());
    }
    form_.result_order = natural_order(latest());
    if (const kit::Node reader = next();
        reader.is("Transpose") && reader.integers("perm").back() == latest().rank() - 1) {
      for (std::int64_t axis = 0; axis < latest().rank(); ++axis) {
        form_.result_order[reader.integers("perm")[axis]] = axis;
      }
      members_.push_back(reader);
    }
    return latest();
  }

  bool take_transpose(bool is_query, kit::Tensor& value, Order& order) {
    const kit::Node node = kit::private_producer(graph_, value);
    if (!node.is("Transpose")) {
      return false;
    }
    const Order earlier = kit::permuted(node.integers("perm"), order);
    const std::int64_t last = value.rank() - 1;
    if (earlier[last] != last && (is_query || earlier[last - 1] != last)) {
      return false;
    }
    order = earlier;
    kit::enlist(members_, node);
    value = node.input(0);
    return true;
  }

  /// To round `factor * x` is to round `x` with a scale that is so many times smaller.
  bool take_factor(QuantizedValue& value) {
    const kit::Node node = kit::private_producer(graph_, value.tensor);
    const std::optional<kit::Scaling> scaling =
        node.is("Mul") || node.is("Div") ? kit::match_scaling(node, node.input(0)) : std::nullopt;
    if (!scaling || scaling->factor() < 0x1p-16F || scaling->factor() > 0x1p16F) {
      return false;
    }
    form_.scale *= scaling->factor();
    kit::enlist(members_, node);
    value.tensor = node.input(0);
    value.quantization.scale /= scaling->factor();
    return true;
  }

  void trace_operand(std::size_t index, QuantizedValue value) {
    Order order = natural_order(value.tensor);
    while (take_input_quantizer(graph_, value, members_) || take_transpose(index == 0, value.tensor, order)) {
    }
    while (index < 2 && (take_factor(value) || take_transpose(index == 0, value.tensor, order))) {
    }
    inputs_[index] = value.tensor;
    form_.operands.at(index) = {std::move(order), value.quantization};
  }

  const kit::Graph& graph_;
  std::vector<kit::Node> members_;
  std::vector<kit::Tensor> inputs_ = std::vector<kit::Tensor>(3);
  QuantizedAttention form_;
};

}  // namespace

void fuse_quantized_attention(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (std::optional<kit::Fusion> fusion = QuantizedAttentionMatcher(graph).match(node)) {
      graph.fuse(std::move(*fusion));
    }
  });
}

void fuse_quantized_matmuls(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    std::optional<QuantizedPair> pair = quantized_pair(graph, node);
    if (!pair) {
      return;
    }
    std::vector<kit::Node> members{node};
    const std::optional<Quantization> result = take_output_quantizers(graph, members);
    const kit::Tensor output = members.back().output();
    auto& [left, right] = *pair;
    for (QuantizedValue* operand : {&left, &right}) {
      while (take_input_quantizer(graph, *operand, members)) {
      }
    }
    if (members.size() > 1 || node.is("MatMul")) {
      graph.fuse({"QuantizedMatMul",
                  members,
                  {left.tensor, right.tensor},
                  {output},
                  quantized_matmul_steps(left.quantization, right.quantization, result)});
    }
  });
}

}  // namespace tenon::cpu
