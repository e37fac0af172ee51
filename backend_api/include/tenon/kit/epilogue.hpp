// Finds the epilogue of a convolution or a matmul: the bias, scales, residual and activations that a kernel can apply
// to its results before it stores them. oneDNN calls these post-ops.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "tenon/kit/activation.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::kit {

/// One operation on a value that nothing else reads. It keeps the value's type and, unless it reshapes, its rank.
struct EpilogueStep {
  enum class Kind : std::uint8_t {
    activation,
    add,  ///< An Add, or a Sum of two.
    subtract,
    multiply,
    divide,  ///< Not a multiplication by the reciprocal, which may round otherwise. See `Scaling`.
    reshape,
    other,  ///< Any other node whose first input is the value, such as Exp or BatchNormalization.
  };
  /// How the operand lines up with the value, whose shape it never enlarges.
  enum class Extent : std::uint8_t { none, scalar, per_channel, full };

  Kind kind;
  std::vector<Node> members;  ///< In running order. Only a spelled-out Swish has more than one.
  Activation activation = {};
  /// What an arithmetic step has on its right. It may be constant or computed.
  Tensor operand = {};
  Extent extent = Extent::none;

  Node node() const { return members.back(); }
  Tensor output() const { return node().output(); }
  /// Whether the step adds an operand of the value's own shape.
  bool adds_residual() const { return kind == Kind::add && node().same_shape(node().input(0), node().input(1)); }
};

/// The activation that one node computes. Its kind is `none` for any other node, or a Clip whose bounds are computed.
inline Activation activation_of(Node node) {
  using enum Activation::Kind;
  constexpr std::array plain{std::pair{"Relu", relu}, std::pair{"Sigmoid", sigmoid}, std::pair{"Tanh", tanh},
                             std::pair{"HardSwish", hard_swish}};
  for (const auto& [op, kind] : plain) {
    if (node.is(op)) {
      return {kind};
    }
  }
  if (node.is("LeakyRelu") || node.is("Swish")) {
    return {node.is("Swish") ? swish : leaky_relu, node.real("alpha")};
  }
  if (node.is("HardSigmoid")) {
    return {hard_sigmoid, node.real("alpha"), node.real("beta")};
  }
  if (node.is("Gelu")) {
    return {node.text("approximate") == "tanh" ? gelu_tanh : gelu};
  }
  if (node.is("Clip")) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const std::optional<float> lowest = node.input(1) ? scalar_constant(node, node.input(1)) : -infinity;
    const std::optional<float> highest = node.input(2) ? scalar_constant(node, node.input(2)) : infinity;
    return lowest && highest ? Activation{clip, *lowest, *highest} : Activation{};
  }
  return {};
}

namespace detail {

/// x * Sigmoid(x) or x * Sigmoid(alpha * x), where `gate` and `last` are the two readers of x.
inline std::optional<EpilogueStep> match_swish(const Graph& graph, Tensor value, Node gate, Node last) {
  EpilogueStep step{EpilogueStep::Kind::activation, {}, {Activation::Kind::swish, 1}};
  if (const std::optional<Scaling> scaling = match_scaling(gate, value); scaling && scaling->has_exact_factor()) {
    step.activation.alpha = scaling->factor();
    step.members.push_back(gate);
    gate = graph.sole_consumer(gate.output());
  }
  if (!gate.is("Sigmoid") || !last.is("Mul") || graph.sole_consumer(gate.output()) != last) {
    return std::nullopt;
  }
  step.members.insert(step.members.end(), {gate, last});
  return step;
}

/// The narrowest extent that describes the operand.
inline EpilogueStep::Extent extent_of(Node node, Tensor operand, Tensor value, std::int64_t channel_axis) {
  using enum EpilogueStep::Extent;
  if (operand.rank() < 0 || operand.rank() > value.rank()) {
    return none;
  }
  // Counted from the end, it is the same axis in both.
  const std::int64_t channels = channel_axis < 0 ? channel_axis : channel_axis - value.rank();
  EpilogueStep::Extent extent = scalar;
  for (std::int64_t axis = -operand.rank(); axis < 0 && extent != none; ++axis) {
    if (operand.size(axis) != 1) {
      extent = axis == channels && node.same_size(operand, axis, value, axis) ? per_channel : none;
    }
  }
  return extent == none && node.same_shape(operand, value) ? full : extent;
}

inline std::optional<EpilogueStep> match_arithmetic(Node node, Tensor value, EpilogueStep::Kind kind,
                                                    std::int64_t channel_axis) {
  const bool commutes = kind == EpilogueStep::Kind::add || kind == EpilogueStep::Kind::multiply;
  const Tensor operand = other_input(node, value);
  const EpilogueStep::Extent extent = extent_of(node, operand, value, channel_axis);
  if (operand == value || (!commutes && node.input(0) != value) || extent == EpilogueStep::Extent::none) {
    return std::nullopt;
  }
  return EpilogueStep{kind, {node}, {}, operand, extent};
}

}  // namespace detail

/// The step that alone reads `value`, if there is one. A per-channel operand varies along `channel_axis` only, which is
/// 1 after a convolution and -1 after a matmul.
inline std::optional<EpilogueStep> match_epilogue_step(const Graph& graph, Tensor value, std::int64_t channel_axis) {
  using Kind = EpilogueStep::Kind;
  if (!value.is_result() && graph.consumer_count(value) == 2) {
    const Node first = graph.consumer(value, 0);
    const Node second = graph.consumer(value, 1);
    const std::optional<EpilogueStep> swish = detail::match_swish(graph, value, first, second);
    return swish ? swish : detail::match_swish(graph, value, second, first);
  }
  const Node node = graph.sole_consumer(value);
  constexpr std::array arithmetic{std::pair{"Add", Kind::add}, std::pair{"Sum", Kind::add},
                                  std::pair{"Sub", Kind::subtract}, std::pair{"Mul", Kind::multiply},
                                  std::pair{"Div", Kind::divide}};
  for (const auto& [op, kind] : arithmetic) {
    if (node.is(op) && node.input_count() == 2) {
      return detail::match_arithmetic(node, value, kind, channel_axis);
    }
  }
  if (!node || node.input(0) != value || !node.output() || node.output().dtype() != value.dtype()) {
    return std::nullopt;
  }
  if (only_reshapes(node)) {
    return EpilogueStep{Kind::reshape, {node}};
  }
  if (node.output().rank() != value.rank()) {
    return std::nullopt;
  }
  const Activation activation = activation_of(node);
  return EpilogueStep{activation.kind == Activation::Kind::none ? Kind::other : Kind::activation, {node}, activation};
}

/// The steps that follow `value`, each reading the last one's output, up to the first reshape or `other` node. A
/// backend fuses as many from the front as its kernel can apply.
inline std::vector<EpilogueStep> match_epilogue(const Graph& graph, Tensor value, std::int64_t channel_axis) {
  std::vector<EpilogueStep> steps;
  while (std::optional<EpilogueStep> step = match_epilogue_step(graph, value, channel_axis)) {
    if (step->kind == EpilogueStep::Kind::reshape || step->kind == EpilogueStep::Kind::other) {
      break;
    }
    value = step->output();
    steps.push_back(std::move(*step));
  }
  return steps;
}

}  // namespace tenon::kit
