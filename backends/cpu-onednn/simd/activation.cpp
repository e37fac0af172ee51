// Finds the loop for a step of an epilogue.
#include "simd/activation.hpp"

#include "layouts/widened.hpp"
#include "simd/operation.hpp"

namespace tenon::cpu {
namespace {

/// An epilogue sees 16-bit results before they are rounded. These functions jump, so that would show in their own.
bool needs_rounded_input(kit::Node node) {
  return is_half(node.input(0).dtype()) && (node.is("Floor") || node.is("Ceil") || node.is("Round") || node.is("Sign"));
}

}  // namespace

Activation activation_for(const kit::EpilogueStep& step) {
  using Kind = kit::EpilogueStep::Kind;
  if (!is_float32_or_16(step.output().dtype()) || needs_rounded_input(step.node())) {
    return {};
  }
  if (step.activation.kind == kit::Activation::Kind::swish) {
    return {.loop = float_loop("Swish"), .alpha = step.activation.alpha, .kind = step.activation.kind};
  }
  if (step.kind == Kind::multiply || step.kind == Kind::divide) {
    const std::optional<float> number = kit::scalar_constant(step.node(), step.operand);
    return number ? Activation{float_loop(step.kind == Kind::divide ? "DivByAlpha" : "MulByAlpha"), *number}
                  : Activation{};
  }
  const std::optional<Operation> operation = find_operation(step.node());
  if (!operation || operation->arity != 1) {
    return {};
  }
  return {.loop = operation->loop, .alpha = operation->alpha, .beta = operation->beta, .kind = step.activation.kind};
}

std::optional<ActivationMatch> match_activation(const kit::Graph& graph, kit::Tensor value) {
  const std::optional<kit::EpilogueStep> step = kit::match_epilogue_step(graph, value, -1);
  const Activation activation = step ? activation_for(*step) : Activation{};
  return activation ? std::optional(ActivationMatch{activation, step->members}) : std::nullopt;
}

}  // namespace tenon::cpu
