// The forms of Gelu.
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

kit::Definition gelu(const char* name, const char* signature, const char* approximation) {
  return kit::Definition(domain, name, signature)
      .decomposition([approximation](const kit::Builder& builder, kit::Node node) {
        const kit::Tensor sum = plus(builder, node.input(0), node.input(1));
        builder.replace(node.output(), builder.op("Gelu", {sum}, {{"approximate", approximation}}));
      });
}

void decompose_quick_gelu(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor input = node.input(0);
  const float alpha = node.real("alpha");
  const kit::Tensor scaled = alpha == 1 ? input : builder.op("Mul", {input, builder.scalar(alpha, input.dtype())});
  builder.replace(node.output(), builder.op("Mul", {input, builder.op("Sigmoid", {scaled})}));
}

}  // namespace

void add_activations(kit::Registry& registry) {
  registry.add(gelu("Gelu", "input: T -> output: T where T: float", "none"));
  registry.add(gelu("BiasGelu", "input: T, bias: T -> output: T where T: float", "none"));
  registry.add(gelu("FastGelu", "input: T, bias?: T -> output: T where T: float", "tanh"));
  registry.add(kit::Definition(domain, "QuickGelu", "input: T -> output: T where T: float")
                   .attribute("alpha", 1.702F)
                   .decomposition(decompose_quick_gelu));
}

}  // namespace tenon::ort_contrib
