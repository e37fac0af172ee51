#include <ranges>

#include "core/ops/registry.hpp"
#include "core/passes/dataflow.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {
namespace {

bool is_defined_with_effects(const Node& node, const OpRegistry& registry) {
  const Definition* definition = registry.find(node.domain, node.op, node.opset);
  return (definition != nullptr && definition->has_effects()) ||
         std::ranges::any_of(node.subgraphs, [&](const Subgraph& subgraph) {
           return std::ranges::any_of(subgraph.graph->nodes,
                                      [&](const Node& inner) { return is_defined_with_effects(inner, registry); });
         });
}

}  // namespace

void remove_dead(Graph& graph) {
  Liveness liveness(graph, graph.outputs);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (Node& node : std::views::reverse(nodes)) {
    if (liveness.visit(node, has_effects(node))) {
      graph.nodes.push_back(std::move(node));
    }
  }
  std::ranges::reverse(graph.nodes);
}

std::vector<Node> needed_nodes(const Graph& graph, const std::vector<ValueId>& outputs, const OpRegistry& registry) {
  Liveness liveness(graph, outputs);
  std::vector<Node> nodes;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (liveness.visit(node, is_defined_with_effects(node, registry))) {
      nodes.push_back(node);
    }
  }
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace tenon
