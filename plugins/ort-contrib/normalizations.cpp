// Layer normalisation, fused with the sum that comes before it.
#include <numeric>

#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

constexpr float fused_epsilon = 1e-12F;

/// What RMSNormalization multiplies by before it applies the scale, as float32.
kit::Tensor inverse_root_mean_square(const kit::Builder& builder, kit::Tensor value, std::int64_t axis, float epsilon) {
  // RMSNormalization has checked the axis.
  Integers axes(axis < 0 ? -axis : known_rank("the input", value) - axis);
  std::iota(axes.begin(), axes.end(), axis);
  const kit::Tensor wide = builder.cast(value, DType::float32);
  const kit::Tensor mean = builder.op("ReduceMean", {builder.op("Mul", {wide, wide}), builder.integers(axes)});
  return builder.op("Reciprocal", {builder.op("Sqrt", {builder.op("Add", {mean, builder.scalar(epsilon)})})});
}

void decompose_simplified(const kit::Builder& builder, kit::Node node) {
  const std::int64_t axis = node.integer("axis");
  const float epsilon = node.real("epsilon");
  builder.replace(node.output(), builder.op("RMSNormalization", {node.input(0), node.input(1)},
                                            {{"axis", axis}, {"epsilon", epsilon}}));
  if (node.output(1)) {
    builder.replace(node.output(1), inverse_root_mean_square(builder, node.input(0), axis, epsilon));
  }
}

void decompose_skip(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor sum = builder.op("Add", {plus(builder, node.input(0), node.input(4)), node.input(1)});
  const std::vector<kit::Tensor> results =
      builder.node("", "LayerNormalization", {sum, node.input(2), node.input(3)}, {{"epsilon", node.real("epsilon")}},
                   node.output(1) || node.output(2) ? 3 : 1);
  for (std::size_t index = 0; index < results.size(); ++index) {
    builder.replace(node.output(index), results[index]);
  }
  builder.replace(node.output(3), sum);
}

void decompose_skip_simplified(const kit::Builder& builder, kit::Node node) {
  const float epsilon = node.real("epsilon");
  const kit::Tensor sum = builder.op("Add", {plus(builder, node.input(0), node.input(3)), node.input(1)});
  builder.replace(node.output(), builder.op("RMSNormalization", {sum, node.input(2)}, {{"epsilon", epsilon}}));
  if (node.output(1) || node.output(2)) {
    const kit::Tensor inverse = inverse_root_mean_square(builder, sum, -1, epsilon);
    // Nothing is subtracted, so the mean that was used is 0.
    builder.replace(node.output(1), builder.op("ConstantOfShape", {builder.op("Shape", {inverse})}));
    builder.replace(node.output(2), inverse);
  }
  builder.replace(node.output(3), sum);
}

void decompose_embedding(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor tokens = node.input(0);
  if (static_cast<bool>(node.input(1)) != static_cast<bool>(node.input(4))) {
    kit::invalid("segment_ids and segment_embedding must be given together");
  }
  const kit::Tensor places = node.input(8) ? node.input(8) : positions(builder, size_of(builder, tokens, 1));
  kit::Tensor sum =
      builder.op("Add", {builder.op("Gather", {node.input(2), tokens}), builder.op("Gather", {node.input(3), places})});
  if (node.input(1)) {
    sum = builder.op("Add", {sum, builder.op("Gather", {node.input(4), node.input(1)})});
  }
  builder.replace(node.output(), builder.op("LayerNormalization", {sum, node.input(5), node.input(6)},
                                            {{"epsilon", node.real("epsilon")}}));
  if (node.output(1)) {
    const kit::Tensor mask = node.input(7) ? node.input(7) : builder.op("Sub", {tokens, tokens});
    builder.replace(node.output(1), builder.op("ReduceSum", {mask, builder.integers({1})}, {{"keepdims", 0}}));
  }
  builder.replace(node.output(2), sum);
}

}  // namespace

void add_normalizations(kit::Registry& registry) {
  const std::string skip_outputs = " -> output: T, mean?: float32, inverse_deviation?: float32, sum?: T where T: float";
  registry.add(kit::Definition("", "SimplifiedLayerNormalization",
                               "input: T, scale: V -> output: V, inverse_deviation?: float32 where T: float, V: float")
                   .attribute("axis", -1)
                   .attribute("epsilon", 1e-5F)
                   .attribute("stash_type", 1)
                   .decomposition(decompose_simplified));
  registry.add(kit::Definition(domain, "SkipLayerNormalization",
                               "input: T, skip: T, gamma: T, beta?: T, bias?: T" + skip_outputs)
                   .attribute("epsilon", fused_epsilon)
                   .decomposition(decompose_skip));
  registry.add(kit::Definition(domain, "SkipSimplifiedLayerNormalization",
                               "input: T, skip: T, gamma: T, bias?: T" + skip_outputs)
                   .attribute("epsilon", fused_epsilon)
                   .decomposition(decompose_skip_simplified));
  registry.add(kit::Definition(domain, "EmbedLayerNormalization",
                               "input_ids: int32, segment_ids?: int32, word_embedding: T, position_embedding: T, "
                               "segment_embedding?: T, gamma: T, beta: T, mask?: int32, position_ids?: int32 "
                               "-> output: T, mask_index?: int32, sum?: T where T: float")
                   .attribute("epsilon", fused_epsilon)
                   .optional("mask_index_type", TENON_ATTRIBUTE_INT)
                   .decomposition(decompose_embedding));
}

}  // namespace tenon::ort_contrib
