// Activation functions, and the formulas of those that are composite.
#include <cmath>
#include <numbers>

#include "core/ops/math/families.hpp"
#include "core/ops/math/old_forms.hpp"
#include "core/ops/math/term.hpp"
#include "shape_inference/rules/math/elementwise.hpp"

namespace tenon::math {
namespace {

Term unit_ramp(const Term& x) { return x.then("Clip", {x.number(0), x.number(1)}); }

Term leaky_relu(const Term& x, const Node& node) { return where(x < 0, node.attributes.number("alpha") * x, x); }
Term prelu(const Term& x, const Node& node) { return where(x < 0, x * Term(x.builder(), node.input(1)), x); }
Term thresholded_relu(const Term& x, const Node& node) {
  return where(x > node.attributes.number("alpha"), x, x.number(0));
}

Term elu(const Term& input, const Node& node) {
  const Term x = input.widened();
  return where(x < 0, node.attributes.number("alpha") * (x.then("Exp") - 1), x);
}

Term selu(const Term& x, const Node& node) { return node.attributes.number("gamma") * elu(x, node); }

Term celu(const Term& input, const Node& node) {
  const Term x = input.widened();
  const double alpha = node.attributes.number("alpha");
  return where(x < 0, alpha * ((x / alpha).then("Exp") - 1), x);
}

Term hard_sigmoid(const Term& x, const Node& node) {
  return unit_ramp((node.attributes.number("alpha") * x.widened()) + node.attributes.number("beta"));
}

Term hard_swish(const Term& input, const Node& /*node*/) {
  const Term x = input.widened();
  return x * unit_ramp((x / 6) + 0.5);
}

Term softsign(const Term& input, const Node& /*node*/) {
  const Term x = input.widened();
  return x / (x.then("Abs") + 1);
}

/// log(1 + exp(x)), in a form that cannot overflow.
Term softplus(const Term& input, const Node& /*node*/) {
  const Term x = input.widened();
  return x.then("Relu") + (x.then("Abs").then("Neg").then("Exp") + 1).then("Log");
}

Term mish(const Term& input, const Node& /*node*/) {
  const Term x = input.widened();
  return x * x.then("Softplus").then("Tanh");
}

Term swish(const Term& input, const Node& node) {
  const Term x = input.widened();
  return x * (node.attributes.number("alpha") * x).then("Sigmoid");
}

Term gelu(const Term& input, const Node& node) {
  const Term x = input.widened();
  const Term gate = node.attributes.text("approximate") == "tanh"
                        ? (std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * (x * x * x)))).then("Tanh")
                        : (x / std::numbers::sqrt2).then("Erf");
  return x * (0.5 * (gate + 1));
}

Term shrink(const Term& input, const Node& node) {
  const Term x = input.widened();
  const double bias = node.attributes.number("bias");
  const double threshold = node.attributes.number("lambd");
  const Term above = where(x > threshold, x - bias, x.number(0));
  return where(x < -threshold, x + bias, above);
}

/// SwiGLU and GeGLU: an activation of the first input, with the node's own attributes, gates the second.
Term gated(const char* activation, const Term& gate, const Node& node) {
  return gate.widened().then(activation, {}, node.attributes) * Term(gate.builder(), node.input(1)).widened();
}

/// Before opset 7, a list of slopes had one for each channel.
void align_slopes_with_channels(Builder& builder, Node& node) {
  const auto has_rank = [&](std::size_t input, std::size_t least, std::size_t most) {
    const std::optional<Shape> shape = node.input(input) != no_value ? builder.type(node.input(input)).shape : Shape{};
    return !shape || (shape->size() >= least && shape->size() <= most);
  };
  if (has_rank(0, 3, SIZE_MAX) && has_rank(1, 1, 1)) {
    align_second_input(builder, node, 1);
  }
}

/// Opset 6 gave Selu's defaults more digits.
void keep_old_selu_defaults(Builder& /*builder*/, Node& node) {
  for (const auto& [name, value] : Attributes{{"alpha", 1.6732F}, {"gamma", 1.0507F}}) {
    if (!node.attributes.has(name)) {
      node.attributes.set(name, value);
    }
  }
}

Define define_activation(OpRegistry& registry, const char* name, std::int64_t since_version = 1) {
  Define definition = registry.define(name, "X: T -> Y: T where T: float", since_version).rule(rules::elementwise);
  return since_version < 6 ? definition.upgrade(6, drop_consumed_inputs) : definition;
}

}  // namespace

void define_activations(OpRegistry& registry) {
  registry.define("Relu", "X: T -> Y: T where T: float|signed").upgrade(6, drop_consumed_inputs).rule(rules::relu);
  registry.define("Clip", "input: T, min?: T, max?: T -> output: T where T: number")
      .upgrade(6, drop_consumed_inputs)
      .was_attribute(11, "min", 1)
      .was_attribute(11, "max", 2)
      .rule(rules::clip)
      .form("The bounds are inputs of one element. Where they cross, `max` wins.");
  registry.define("PRelu", "X: T, slope: T -> Y: T where T: number")
      .upgrade(6, drop_consumed_inputs)
      .upgrade(7, align_slopes_with_channels)
      .rule(rules::prelu)
      .decomposition(formula(prelu))
      .form("`slope` broadcasts to `X` as in NumPy, whatever the opset.");
  registry.define("Shrink", "input: T -> output: T where T: number", 9)
      .attribute("bias", 0.0F)
      .attribute("lambd", 0.5F)
      .rule(rules::elementwise)
      .decomposition(formula(shrink));

  define_activation(registry, "Sigmoid");
  define_activation(registry, "Tanh");
  define_activation(registry, "LeakyRelu").attribute("alpha", 0.01F).decomposition(formula(leaky_relu));
  define_activation(registry, "ThresholdedRelu", 10).attribute("alpha", 1.0F).decomposition(formula(thresholded_relu));
  define_activation(registry, "Elu").attribute("alpha", 1.0F).decomposition(formula(elu));
  define_activation(registry, "Celu", 12).attribute("alpha", 1.0F).decomposition(formula(celu));
  define_activation(registry, "Selu")
      .upgrade(6, keep_old_selu_defaults)
      .attribute("alpha", 1.67326319217681884765625F)
      .attribute("gamma", 1.05070102214813232421875F)
      .decomposition(formula(selu));
  define_activation(registry, "HardSigmoid")
      .attribute("alpha", 0.2F)
      .attribute("beta", 0.5F)
      .decomposition(formula(hard_sigmoid));
  define_activation(registry, "HardSwish", 14).decomposition(formula(hard_swish));
  define_activation(registry, "Softsign").decomposition(formula(softsign));
  define_activation(registry, "Softplus").decomposition(formula(softplus));
  define_activation(registry, "Mish", 18).decomposition(formula(mish));
  define_activation(registry, "Swish", 24).attribute("alpha", 1.0F).decomposition(formula(swish));
  define_activation(registry, "Gelu", 20).choice("approximate", {"none", "tanh"}).decomposition(formula(gelu));

  constexpr std::string_view gates = "A: T, B: T -> Y: T where T: float";
  registry.define("SwiGLU", gates, 28)
      .attribute("alpha", 1.0F)
      .rule(rules::gated_activation)
      .decomposition(formula([](const Term& gate, const Node& node) { return gated("Swish", gate, node); }));
  registry.define("GeGLU", gates, 29)
      .choice("approximate", {"none", "tanh"})
      .rule(rules::gated_activation)
      .decomposition(formula([](const Term& gate, const Node& node) { return gated("Gelu", gate, node); }));
}

}  // namespace tenon::math
