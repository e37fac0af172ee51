#include "core/execute/pruning.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace tenon {
namespace {

std::vector<ValueId> chosen_outputs(const Graph& graph, const std::vector<bool>& chosen) {
  std::vector<ValueId> outputs;
  for (std::size_t position = 0; position < chosen.size(); ++position) {
    if (chosen[position]) {
      outputs.push_back(graph.outputs[position]);
    }
  }
  return outputs;
}

/// Whether running the node whole would compute members that no live value follows from.
bool is_partly_live_region(const Node& node, const Liveness& after) {
  if (!node.fused || !after.makes_live_value(node) ||
      std::ranges::all_of(present(node.outputs), [&](ValueId output) { return after.is_live(output); })) {
    return false;
  }
  Liveness inside = after;
  return !std::ranges::all_of(std::views::reverse(node.body), [&](const Node& member) { return inside.visit(member); });
}

bool runs_alone_on(const Backend* backend, const Node& member, const GraphContext& context) {
  return !needs_kernel(member) ||
         std::ranges::any_of(context.policy.candidates(member, {.only = backend}), [&](const Candidate& candidate) {
           return !context.policy.refusal(*candidate.kernel, member, {context.graph, context.is_result});
         });
}

/// Returns false if a region is live in part, and its backend cannot run those members one by one.
bool find_live_operations(const Schedule& whole, Liveness& liveness, std::vector<Operation*>& live) {
  for (std::size_t position = whole.operation_count(); position-- > 0;) {
    Operation& operation = whole.operation(position);
    if (!is_partly_live_region(operation.node(), liveness)) {
      if (liveness.visit(operation.node(), has_effects(operation.node()))) {
        live.push_back(&operation);
      }
      continue;
    }
    if (operation.choice().backend->proxy != nullptr) {
      return false;  // Each member would cost a message, and lose its fusions.
    }
    for (Operation& part : std::views::reverse(operation.parts())) {
      if (!liveness.visit(part.node())) {
        continue;
      }
      if (!runs_alone_on(operation.choice().backend, part.node(), whole.graph_context())) {
        return false;
      }
      live.push_back(&part);
    }
  }
  std::ranges::reverse(live);
  return true;
}

/// Tells which symbols the inputs that a pruned run reads give a number to.
class FedSymbols {
 public:
  struct Mentions {
    bool fed = false;
    bool unfed = false;
    /// A size that depends on data.
    bool computed = false;
  };

  FedSymbols(const Graph& graph, const Compiled& pruned) : is_fed_(pruned.symbols.inputs.size()) {
    for (std::size_t position = 0; position < graph.inputs.size(); ++position) {
      if (pruned.is_ignored[position] || graph.type(graph.inputs[position]).constant) {
        continue;
      }
      for (const Dim& size : pruned.feed_types[position].shape.value_or(Shape())) {
        size.for_each_symbol([&](const Symbol& symbol) { is_fed_[symbol.id] = true; });
      }
    }
  }

  bool is_unfed(std::uint32_t symbol) const { return symbol < is_fed_.size() && !is_fed_[symbol]; }

  Mentions in(const Condition& condition) const {
    Mentions mentions;
    condition.for_each_symbol([&](const Symbol& symbol) {
      const bool is_input = symbol.id < is_fed_.size();
      mentions.fed = mentions.fed || (is_input && is_fed_[symbol.id]);
      mentions.unfed = mentions.unfed || is_unfed(symbol.id);
      mentions.computed = mentions.computed || !is_input;
    });
    return mentions;
  }

 private:
  std::vector<bool> is_fed_;
};

/// Inference has narrowed the inputs' sizes by the checks of all nodes, so those of pruned nodes still matter to the
/// kernels. They become assumptions: a feed that breaks one is no fault, and runs on a variant of its own. Returns
/// false if one cannot be checked, since it ties a fed size to an unfed one.
bool divide_checks(const Graph& whole, const Graph& pruned, const FedSymbols& symbols, std::vector<Check>& checks,
                   std::vector<Condition>& assumptions) {
  std::unordered_set<std::string> remaining;
  for (const Node& node : pruned.nodes) {
    remaining.insert(heading(pruned, node));
  }
  for (const Check& check : whole.checks) {
    const Condition& condition = check.requirement.condition;
    const FedSymbols::Mentions mentions = symbols.in(condition);
    if (mentions.unfed) {
      if (mentions.fed && !mentions.computed) {
        return false;
      }
    } else if (mentions.computed || remaining.contains(check.site->heading)) {
      checks.push_back(check);
    } else {
      assumptions.push_back(condition);
    }
  }
  return true;
}

}  // namespace

Graph pruned_source(Graph source, const std::vector<bool>& chosen, const OpRegistry& registry) {
  source.nodes = needed_nodes(source, chosen_outputs(source, chosen), registry);
  const ValueId placeholder = source.add_value({}, ValueType::of(Constant::from_integers(DType::int64, {0}, {})));
  for (std::size_t position = 0; position < chosen.size(); ++position) {
    source.outputs[position] = chosen[position] ? source.outputs[position] : placeholder;
  }
  return source;
}

std::vector<bool> unread_inputs(const Graph& graph) {
  Liveness liveness(graph, graph.outputs);
  for (const Node& node : graph.nodes) {
    liveness.visit(node, true);
  }
  std::vector<bool> is_unread;
  is_unread.reserve(graph.inputs.size());
  for (const ValueId input : graph.inputs) {
    is_unread.push_back(!liveness.is_live(input));
  }
  return is_unread;
}

std::shared_ptr<const Compiled> prune_compiled(std::shared_ptr<const Compiled> whole, const Graph& pruned,
                                               const std::vector<bool>& chosen, std::size_t plan_cache_size) {
  const Graph& graph = whole->main->graph();
  auto compiled = std::make_shared<Compiled>();
  compiled->variant = whole->variant;
  compiled->variant.chosen = chosen;
  compiled->feed_types = whole->feed_types;
  compiled->is_ignored = unread_inputs(pruned);
  compiled->symbols = whole->symbols;
  compiled->schedule_count = whole->schedule_count;
  compiled->device_constants = whole->device_constants;

  Pruning pruning{chosen_outputs(graph, chosen)};
  Liveness liveness(graph, pruning.outputs);
  const FedSymbols symbols(graph, *compiled);
  if (!find_live_operations(*whole->main, liveness, pruning.operations) ||
      !divide_checks(graph, pruned, symbols, pruning.checks, compiled->assumptions)) {
    return nullptr;
  }
  for (std::size_t position = 0; position < graph.inputs.size(); ++position) {
    const ValueId input = graph.inputs[position];
    if (compiled->is_ignored[position] && liveness.is_live(input) && !graph.type(input).constant) {
      return nullptr;
    }
  }
  for (const Operation* operation : pruning.operations) {
    if (std::ranges::any_of(operation->symbols(), [&](std::uint32_t symbol) { return symbols.is_unfed(symbol); })) {
      return nullptr;
    }
  }
  std::ranges::copy_if(whole->assumptions, std::back_inserter(compiled->assumptions),
                       [&](const Condition& assumption) { return !symbols.in(assumption).unfed; });
  compiled->main = std::make_unique<Schedule>(*whole->main, std::move(pruning), whole->symbols, plan_cache_size);
  compiled->whole = std::move(whole);
  return compiled;
}

}  // namespace tenon
