// Definitions and decompositions of Softmax, LogSoftmax and Hardmax.
#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

/// What Softmax and LogSoftmax share: the input less its maximum, the powers of that, and their sum.
struct Exponentials {
  Exponentials(Builder& builder, const Node& node) {
    const ValueId input = widen(builder, node.input(0));
    const ValueId axes = builder.integers({node.attributes.integer("axis")});
    shifted = builder.op("Sub", {input, builder.op("ReduceMax", {input, axes})});
    powers = builder.op("Exp", {shifted});
    sum = builder.op("ReduceSum", {powers, axes});
  }

  ValueId shifted;
  ValueId powers;
  ValueId sum;
};

std::vector<ValueId> decompose_softmax(Builder& builder, const Node& node) {
  const Exponentials parts(builder, node);
  return {builder.cast(builder.op("Div", {parts.powers, parts.sum}), builder.dtype(node.input(0)))};
}

std::vector<ValueId> decompose_log_softmax(Builder& builder, const Node& node) {
  const Exponentials parts(builder, node);
  const ValueId result = builder.op("Sub", {parts.shifted, builder.op("Log", {parts.sum})});
  return {builder.cast(result, builder.dtype(node.input(0)))};
}

/// Before opset 13 these operators span every axis from `axis` on.
std::vector<ValueId> lower_trailing_span(Builder& builder, const Node& node) {
  const ValueId input = node.input(0);
  const std::int64_t axis = node.attributes.integer("axis");
  const std::optional<Shape> shape = builder.type(input).shape;
  if (shape ? Rule::axis(axis, std::ssize(*shape)) == std::ssize(*shape) - 1 : axis == -1) {
    return {builder.op(node.op, {input}, {{"axis", -1}})};
  }
  // Flatten would take an axis one past the last, which a Concat refuses once the rank is known.
  const ValueId checked = shape ? input : builder.op("Concat", {input}, {{"axis", axis}});
  const ValueId rows = builder.op("Flatten", {checked}, {{"axis", axis}});
  return {reshape_to(builder, builder.op(node.op, {rows}, {{"axis", -1}}), {builder.op("Shape", {input})})};
}

Define define_softmax(OpRegistry& registry, const std::string& name) {
  constexpr std::string_view signature = "input: T -> output: T where T: float";
  registry.define(name, signature).attribute("axis", 1).lowered(lower_trailing_span);
  return registry.define(name, signature, 13)
      .attribute("axis", -1)
      .form("It spans the one axis `axis`, which is not negative.")
      .rule(rules::along_one_axis);
}

}  // namespace

void define_softmaxes(OpRegistry& registry) {
  define_softmax(registry, "Softmax").decomposition(decompose_softmax);
  define_softmax(registry, "LogSoftmax").decomposition(decompose_log_softmax);
  define_softmax(registry, "Hardmax");
}

}  // namespace tenon::nn
