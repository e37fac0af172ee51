// Definitions and decompositions of the classification losses.
#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

std::vector<ValueId> decompose_likelihood_loss(Builder& builder, const Node& node) {
  const ValueId scores = widen(builder, node.input(0));
  const DType dtype = builder.dtype(scores);
  ValueId labels = builder.cast(node.input(1), DType::int64);
  ValueId is_ignored = no_value;
  if (node.attributes.has("ignore_index")) {
    const Integers ignored{node.attributes.integer("ignore_index")};
    is_ignored = builder.op("Equal", {labels, builder.constant(Constant::from_integers(DType::int64, {}, ignored))});
    labels = builder.op("Where", {is_ignored, builder.scalar(0, DType::int64), labels});
  }
  const ValueId picked = builder.op("GatherElements", {scores, unsqueeze(builder, labels, {1})}, {{"axis", 1}});
  ValueId losses = builder.op("Neg", {builder.op("Squeeze", {picked, builder.integers({1})})});
  ValueId weights = node.input(2) != no_value
                        ? builder.op("Gather", {builder.cast(node.input(2), dtype), labels})
                        : builder.op("Expand", {builder.scalar(1, dtype), builder.op("Shape", {labels})});
  losses = builder.op("Mul", {losses, weights});
  if (is_ignored != no_value) {
    losses = builder.op("Where", {is_ignored, builder.scalar(0, dtype), losses});
    weights = builder.op("Where", {is_ignored, builder.scalar(0, dtype), weights});
  }
  const std::string& reduction = node.attributes.text("reduction");
  if (reduction != "none") {
    losses = builder.op("ReduceSum", {losses}, {{"keepdims", 0}});
  }
  if (reduction == "mean") {
    losses = builder.op("Div", {losses, builder.op("ReduceSum", {weights}, {{"keepdims", 0}})});
  }
  return {builder.cast(losses, builder.dtype(node.input(0)))};
}

std::vector<ValueId> decompose_cross_entropy_loss(Builder& builder, const Node& node) {
  const ValueId logarithms = builder.op("LogSoftmax", {node.input(0)}, {{"axis", 1}});
  std::vector<ValueId> outputs{
      builder.op("NegativeLogLikelihoodLoss", {logarithms, node.input(1), node.input(2)}, node.attributes), logarithms};
  outputs.resize(node.outputs.size());
  return outputs;
}

Define loss(Define definition) {
  return definition.choice("reduction", {"mean", "none", "sum"})
      .optional("ignore_index", TENON_ATTRIBUTE_INT)
      .rule(rules::classification_loss);
}

}  // namespace

void define_losses(OpRegistry& registry) {
  loss(registry.define("NegativeLogLikelihoodLoss",
                       "scores: T, labels: int32|int64, weights?: T -> loss: T where T: float", 12))
      .decomposition(decompose_likelihood_loss);
  loss(registry.define("SoftmaxCrossEntropyLoss",
                       "scores: T, labels: int32|int64, weights?: T -> loss: T, log_probabilities?: T where T: float",
                       12))
      .decomposition(decompose_cross_entropy_loss);
}

}  // namespace tenon::nn
