#include "core/autodiff/chain_rule.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "core/autodiff/control_flow.hpp"
#include "core/ops/gradients/backward.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

/// Far above what any model needs; it stops a plugin's decomposition that leads back to itself.
constexpr int deepest_decomposition = 32;

class ChainRule {
 public:
  ChainRule(const Inference& inference, Graph& graph, std::span<const ValueId> sources)
      : inference_(inference),
        graph_(graph),
        inferer_(inference, graph, checks_),
        active_(sources.begin(), sources.end()) {}

  /// Adds at once, so that each share dies as it is made and the planner can sum in place.
  void accumulate(ValueId value, ValueId share) {
    if (share == no_value || !active_.contains(value)) {
      return;
    }
    const auto [sum, is_first] = gradients_.try_emplace(value, share);
    if (!is_first) {
      sum->second = inferer_.op("Add", {sum->second, share});
    }
  }

  void walk_back(std::span<const Node> nodes, int depth) {
    for (const Node& node : std::views::reverse(nodes)) {
      const std::vector<ValueId> seeds = gradients_of(node.outputs);
      if (present(seeds).empty()) {
        continue;
      }
      if (depth > 0) {
        step_back(node, seeds, depth);
        continue;
      }
      Node credited{.origins = {(node.origins.empty() ? node.op : node.origins.front()) + ".grad"}};
      inferer_.take_place_of(std::array<const Node*, 1>{&credited});
      try {
        step_back(node, seeds, depth);
      } catch (const Error& reason) {
        throw fault_at(site_of(graph_, node), reason);
      }
    }
  }

  std::vector<ValueId> gradients_of(std::span<const ValueId> values) const {
    std::vector<ValueId> gradients;
    for (const ValueId value : values) {
      const auto found = gradients_.find(value);
      gradients.push_back(found != gradients_.end() ? found->second : no_value);
    }
    return gradients;
  }

  std::unordered_set<ValueId>& active() { return active_; }

  std::vector<Node>& written() {
    std::ranges::move(inferer_.take_nodes(), std::back_inserter(written_));
    return written_;
  }

 private:
  void step_back(const Node& node, const std::vector<ValueId>& seeds, int depth) {
    const Definition& definition = *node.definition;
    const Gradient gradient = definition.gradient ? definition.gradient : control_flow_gradient(inference_, node);
    const auto is_tensor = [&](ValueId value) { return value == no_value || graph_.type(value).is_tensor(); };
    const bool has_tensors =
        std::ranges::all_of(node.inputs, is_tensor) && std::ranges::all_of(node.outputs, is_tensor);
    if (!has_tensors || (!gradient && !definition.decomposition)) {
      unsupported("{} has no gradient{}", node.op, depth > 0 ? ", and is one of its parts" : "");
    }
    try {
      if (!gradient) {
        go_through(definition.decomposition, node, seeds, depth);
        return;
      }
      std::vector<bool> wanted;
      wanted.reserve(node.inputs.size());
      for (const ValueId input : node.inputs) {
        wanted.push_back(active_.contains(input));
      }
      Backward backward(inferer_, node, seeds, std::move(wanted),
                        [&](const ScanRequest& request) { return add_scan(inference_, request); });
      gradient(backward);
      for (std::size_t position = 0; position < node.inputs.size(); ++position) {
        accumulate(node.inputs[position], backward.gradients()[position]);
      }
      if (backward.parts()) {
        go_through(backward.parts(), node, seeds, depth);
      }
    } catch (const CannotTell&) {
      unsupported("the gradient of {} needs a rank, or the values of an input, that only a run can tell", node.op);
    }
  }

  /// The node itself stays whole for the backends. Those of its parts that gradients read are computed again.
  void go_through(const Decomposition& decomposition, const Node& node, std::span<const ValueId> seeds, int depth) {
    if (depth > deepest_decomposition) {
      invalid("decompositions are nested more than {} deep, so one of them leads back to itself", depth - 1);
    }
    const std::size_t first = written().size();
    std::vector<ValueId> results = decomposition(inferer_, node);
    results.resize(seeds.size(), no_value);
    const std::span<const Node> added = std::span(written()).subspan(first);
    const std::vector<Node> parts(added.begin(), added.end());
    if (std::ranges::any_of(parts, is_unrepeatable)) {
      unsupported("{} has no gradient, and its parts draw random numbers or have effects", node.op);
    }
    spread_activity(graph_, parts, active_);
    for (std::size_t position = 0; position < seeds.size(); ++position) {
      accumulate(results[position], seeds[position]);
    }
    walk_back(parts, depth + 1);
  }

  const Inference& inference_;
  Graph& graph_;
  CheckList checks_;  ///< Dropped: they follow from the forward nodes', and the new nodes are inferred again to be run.
  NodeInferer inferer_;
  std::unordered_set<ValueId> active_;
  std::unordered_map<ValueId, ValueId> gradients_;
  std::vector<Node> written_;
};

}  // namespace

BackwardNodes apply_chain_rule(const Inference& inference, Graph& graph, std::span<const Node> forward,
                               std::span<const ValueId> sources, std::span<const Seed> seeds) {
  ChainRule chain(inference, graph, sources);
  spread_activity(graph, forward, chain.active());
  for (const Seed& seed : seeds) {
    chain.accumulate(seed.result, seed.gradient);
  }
  chain.walk_back(forward, 0);
  BackwardNodes backward{std::move(chain.written()), chain.gradients_of(sources), std::move(chain.active())};
  keep_needed(backward.nodes, backward.gradients, graph.values.size());
  return backward;
}

void spread_activity(const Graph& graph, std::span<const Node> nodes, std::unordered_set<ValueId>& active) {
  for (const Node& node : nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return active.contains(input); })) {
      continue;
    }
    for (const ValueId output : present(node.outputs)) {
      if (carries_gradient(graph.type(output).dtype)) {
        active.insert(output);
      }
    }
  }
}

void keep_needed(std::vector<Node>& nodes, std::span<const ValueId> needed, std::size_t value_count) {
  std::vector<bool> is_read(value_count);
  const auto mark = [&](std::span<const ValueId> values) {
    for (const ValueId value : values) {
      if (value != no_value) {
        is_read[value] = true;
      }
    }
  };
  mark(needed);
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(nodes)) {
    if (std::ranges::any_of(node.outputs, [&](ValueId output) { return output != no_value && is_read[output]; })) {
      mark(node.inputs);
      kept.push_back(std::move(node));
    }
  }
  std::ranges::reverse(kept);
  nodes = std::move(kept);
}

bool is_unrepeatable(const Node& node) {
  const auto holds_one = [](const Subgraph& subgraph) {
    return !subgraph.fault && std::ranges::any_of(subgraph.graph->nodes, is_unrepeatable);
  };
  return !node.definition->is_pure() || std::ranges::any_of(node.body, is_unrepeatable) ||
         std::ranges::any_of(node.subgraphs, holds_one);
}

std::size_t outputs_to_keep(const Definition& definition) {
  const bool draws = definition.is_random || (definition.domain.empty() && definition.name == "Dropout");
  return draws ? definition.signature.outputs.size() : 0;
}

std::int64_t upgraded_opset(const Node& node, const OpRegistry& registry) {
  return node.definition == registry.find(node.domain, node.op) ? 0 : node.opset;
}

}  // namespace tenon
