#include "core/passes/dataflow.hpp"

#include "core/ops/definition.hpp"

namespace tenon {

std::vector<ValueId> present(const std::vector<ValueId>& operands) {
  std::vector<ValueId> values = operands;
  std::erase(values, no_value);
  return values;
}

std::vector<bool> result_flags(const Graph& graph) {
  std::vector<bool> flags(graph.values.size());
  for (const ValueId output : graph.outputs) {
    flags[output] = true;
  }
  return flags;
}

std::vector<bool> mutated_flags(const Graph& graph) {
  std::vector<bool> flags(graph.values.size());
  for (const Node& node : graph.nodes) {
    // A subgraph with effects may write to whatever it is handed.
    const bool hands_over = !node.subgraphs.empty() && has_effects(node);
    for (std::size_t position = 0; position < node.inputs.size() && node.definition != nullptr; ++position) {
      const Operand* operand = node.definition->signature.input(position);
      if (node.inputs[position] != no_value && (hands_over || (operand != nullptr && operand->is_mutated))) {
        flags[node.inputs[position]] = true;
      }
    }
  }
  return flags;
}

bool has_effects(const Node& node) {
  const auto has_effects_inside = [](const Subgraph& subgraph) {
    return !subgraph.fault && std::ranges::any_of(subgraph.graph->nodes, has_effects);
  };
  return (node.definition != nullptr && node.definition->has_effects()) ||
         std::ranges::any_of(node.subgraphs, has_effects_inside);
}

Liveness::Liveness(const Graph& graph, const std::vector<ValueId>& outputs) : is_live_(graph.values.size()) {
  for (const ValueId output : present(outputs)) {
    is_live_[output] = true;
  }
}

bool Liveness::makes_live_value(const Node& node) const {
  return std::ranges::any_of(node.outputs, [&](ValueId output) { return is_live(output); });
}

bool Liveness::visit(const Node& node, bool must_run) {
  if (!must_run && !makes_live_value(node)) {
    return false;
  }
  for (const ValueId input : present(node.inputs)) {
    is_live_[input] = true;
  }
  return true;
}

bool Movable::operator()(const Node& node) const {
  const auto touches = [&](ValueId value) { return is_mutated(value); };
  return !node.is_open && node.definition != nullptr && node.definition->is_pure() &&
         std::ranges::none_of(node.inputs, touches) && std::ranges::none_of(node.outputs, touches);
}

}  // namespace tenon
