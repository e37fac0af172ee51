// The gates around the linear attention and the shared experts of hybrid models.
#include "axes.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace gates {
namespace {

/// The parts would broadcast, where these operators do not.
void require_shape(const kit::Rule& rule, const char* what, std::size_t operand, const kit::Shape& expected) {
  const kit::Shape sizes = rule.require_rank(what, operand, expected.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    rule.require_equal(kit::message("axis ", axis, " of ", what, " and of the first input").c_str(), sizes[axis],
                       expected[axis]);
  }
}

void infer_decay(const kit::Rule& rule) {
  if (rule.output(1) && !rule.input(3)) {
    kit::invalid("the output beta needs the input b");
  }
  require_shape(rule, "dt_bias", 1, {rule.size(0, -1)});
  require_shape(rule, "decay_scale", 2, {rule.size(0, -1)});
  if (rule.input(3)) {
    require_shape(rule, "b", 3, rule.shape(0));
  }
  rule.set_shape(0, rule.shape(0));
  rule.set_shape(1, rule.shape(0));
}

void decompose_decay(const kit::Builder& builder, kit::Node node) {
  const DType dtype = node.input(0).dtype();
  const kit::Tensor raw = builder.op("Add", {builder.cast(node.input(0), DType::float32), node.input(1)});
  builder.replace(node.output(0),
                  builder.cast(builder.op("Mul", {builder.op("Softplus", {raw}), node.input(2)}), dtype));
  if (node.output(1)) {
    builder.replace(node.output(1), builder.op("Sigmoid", {node.input(3)}));
  }
}

void infer_normalization(const kit::Rule& rule) {
  if (const std::string_view name = rule.text("activation"); name != "silu" && name != "swish" && name != "sigmoid") {
    kit::invalid("activation must be silu, swish or sigmoid, got \"", name, "\"");
  }
  const kit::Dim group = rule.require_rank("scale", 1, 1)[0];
  rule.require_at_least("the size of scale", group, 1);
  rule.require_equal("the input's last size and a multiple of the size of scale", rule.size(0, -1),
                     rule.size(0, -1) / group * group);
  require_shape(rule, "gate", 2, rule.shape(0));
  rule.set_shape(0, rule.shape(0));
}

void decompose_normalization(const kit::Builder& builder, kit::Node node) {
  const auto wide = [&](std::size_t input) { return builder.cast(node.input(input), DType::float32); };
  const kit::Tensor groups = axes::split_last(builder, wide(0), axes::size(builder, node.input(1), 0));
  const kit::Tensor normalized = builder.op("RMSNormalization", {groups, wide(1)}, {{"epsilon", node.real("epsilon")}});
  const kit::Tensor gate = wide(2);
  const kit::Tensor sigmoid = builder.op("Sigmoid", {gate});
  const kit::Tensor factor = node.text("activation") == "sigmoid" ? sigmoid : builder.op("Mul", {gate, sigmoid});
  const kit::Tensor rows = axes::reshape(builder, normalized, {builder.op("Shape", {node.input(0)})});
  builder.replace(node.output(), builder.cast(builder.op("Mul", {rows, factor}), node.input(0).dtype()));
}

void infer_sum(const kit::Rule& rule) {
  require_shape(rule, "y", 1, rule.shape(0));
  kit::Shape gate = rule.shape(0);
  if (gate.empty()) {
    kit::invalid("x must have rank 1 or more");
  }
  gate.back() = rule.number(1);
  if (rule.input(3)) {
    gate.back() = rule.size(2, -1);
    const kit::Shape weight = rule.require_rank("gate_weight", 3, 2);
    rule.require_equal("the rows of gate_weight and the last size of gate", weight[0], gate.back());
    rule.require_equal("the columns of gate_weight and 1", weight[1], 1);
  }
  require_shape(rule, "gate", 2, gate);
  rule.set_shape(0, rule.shape(0));
}

void decompose_sum(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor gate =
      node.input(3) ? builder.op("Sigmoid", {builder.op("MatMul", {node.input(2), node.input(3)})}) : node.input(2);
  builder.replace(node.output(), builder.op("Add", {node.input(0), builder.op("Mul", {node.input(1), gate})}));
}

}  // namespace
}  // namespace gates

void add_gates(kit::Registry& registry) {
  const std::string floats = " where T: float32|float16|bfloat16";
  registry.add(kit::Definition(domain, "LinearAttentionGate",
                               "a: T, dt_bias: float32, decay_scale: float32, b?: T -> decay: T, beta?: T" + floats)
                   .rule(gates::infer_decay)
                   .decomposition(gates::decompose_decay));
  registry.add(kit::Definition(domain, "GatedRMSNorm", "input: T, scale: T, gate: T -> output: T" + floats)
                   .attribute("activation", "silu")
                   .attribute("epsilon", 1e-5F)
                   .rule(gates::infer_normalization)
                   .decomposition(gates::decompose_normalization));
  registry.add(kit::Definition(domain, "GatedAdd", "x: T, y: T, gate: T, gate_weight?: T -> output: T" + floats)
                   .rule(gates::infer_sum)
                   .decomposition(gates::decompose_sum));
}

}  // namespace tenon::ort_contrib
