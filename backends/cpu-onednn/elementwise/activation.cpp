// Recognises activations.
#include "elementwise/activation.hpp"

#include "elementwise/operation.hpp"
#include "patterns.hpp"

namespace tenon::cpu {
namespace {

/// `gate` and `product` are the two readers of `value`.
std::optional<ActivationMatch> match_swish(const kit::Graph& graph, kit::Tensor value, kit::Node gate,
                                           kit::Node product) {
  ActivationMatch match{{float_loop("Swish"), 1.0F}, {}};
  if (const std::optional<float> factor = scaling_of(gate, value)) {
    match.activation.alpha = *factor;
    match.members.push_back(gate);
    gate = graph.sole_consumer(gate.output());
  }
  if (!gate.is("Sigmoid") || !product.is("Mul") || graph.sole_consumer(gate.output()) != product) {
    return std::nullopt;
  }
  match.members.insert(match.members.end(), {gate, product});
  return match;
}

}  // namespace

std::optional<ActivationMatch> match_activation(const kit::Graph& graph, kit::Tensor value) {
  if (!is_real(value.dtype()) || value.is_result()) {
    return std::nullopt;
  }
  if (graph.consumer_count(value) == 2) {
    const kit::Node first = graph.consumer(value, 0);
    const kit::Node second = graph.consumer(value, 1);
    std::optional<ActivationMatch> match = match_swish(graph, value, first, second);
    return match ? match : match_swish(graph, value, second, first);
  }
  const kit::Node node = graph.sole_consumer(value);
  const std::optional<Operation> operation = find_operation(node);
  if (!operation || operation->arity != 1 || node.output().dtype() != value.dtype() ||
      node.output().rank() != value.rank()) {
    return std::nullopt;
  }
  return ActivationMatch{{operation->loop, operation->alpha, operation->beta}, {node}};
}

}  // namespace tenon::cpu
