#include "core/passes/dataflow.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {

void remove_dead(Graph& graph) {
  std::vector<bool> is_read = result_flags(graph);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (std::size_t index = nodes.size(); index-- > 0;) {
    Node& node = nodes[index];
    if (has_effects(node) ||
        std::ranges::any_of(present(node.outputs), [&](ValueId output) { return is_read[output]; })) {
      for (const ValueId input : present(node.inputs)) {
        is_read[input] = true;
      }
      graph.nodes.push_back(std::move(node));
    }
  }
  std::ranges::reverse(graph.nodes);
}

}  // namespace tenon
