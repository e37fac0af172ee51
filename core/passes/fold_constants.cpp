#include <unordered_map>

#include "core/ops/definition.hpp"
#include "core/passes/dataflow.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {
namespace {

/// The bytes of a tensor whose sizes are all numbers, if it could fit in memory.
std::optional<double> bytes_of(const ValueType& type) {
  const std::optional<Integers> sizes = type.is_tensor() && type.shape ? constants_of(*type.shape) : std::nullopt;
  if (!sizes) {
    return std::nullopt;
  }
  double bytes = bits_of(type.dtype) / 8.0;
  for (const std::int64_t size : *sizes) {
    bytes *= static_cast<double>(size);
  }
  return bytes;
}

/// A copy of some nodes as a graph of its own, whose outputs are the wanted values.
class Excerpt {
 public:
  explicit Excerpt(const Graph& source) : source_(source) {}

  Graph take(std::span<const Node> nodes, std::span<const ValueId> wanted) {
    for (Node node : nodes) {
      renumber(node);
      graph_.nodes.push_back(std::move(node));
    }
    for (const ValueId value : wanted) {
      graph_.outputs.push_back(ids_.at(value));
    }
    return std::move(graph_);
  }

 private:
  void renumber(Node& node) {
    for (std::vector<ValueId>* operands : {&node.inputs, &node.outputs}) {
      for (ValueId& value : *operands) {
        if (value != no_value) {
          const auto [entry, is_new] = ids_.try_emplace(value, graph_.values.size());
          if (is_new) {
            graph_.values.push_back(source_.values[value]);
          }
          value = entry->second;
        }
      }
    }
    for (Node& member : node.body) {
      renumber(member);
    }
  }

  const Graph& source_;
  Graph graph_;
  std::unordered_map<ValueId, ValueId> ids_;
};

/// `is_fixed` tells which inputs are, or will be, constants.
template <typename IsFixed>
bool can_fold(const Graph& graph, const Node& node, std::size_t limit_bytes, const IsFixed& is_fixed) {
  if (node.definition->execution == Execution::contents) {
    return false;
  }
  double growth = 0;
  for (const ValueId input : present(node.inputs)) {
    if (!is_fixed(input)) {
      return false;
    }
    growth -= bytes_of(graph.type(input)).value_or(0);
  }
  for (const ValueId output : present(node.outputs)) {
    const std::optional<double> bytes = bytes_of(graph.type(output));
    if (!bytes) {
      return false;
    }
    growth += *bytes;
  }
  return growth <= static_cast<double>(limit_bytes);
}

/// Makes constants of the wanted values, or returns false and changes nothing.
bool fold(Graph& graph, std::span<const Node> nodes, const std::vector<ValueId>& wanted, const Evaluator& evaluate) {
  if (wanted.empty()) {
    return true;
  }
  try {
    const std::vector<ConstantPtr> results = evaluate(Excerpt(graph).take(nodes, wanted));
    for (std::size_t position = 0; position < wanted.size(); ++position) {
      graph.values[wanted[position]].type = ValueType::of(results[position]);
    }
  } catch (const Error&) {
    return false;
  }
  for (const Node& node : nodes) {
    for (const ValueId input : present(node.inputs)) {
      if (const ConstantPtr& source = graph.type(input).constant) {
        source->evict(0, source->byte_size());
      }
    }
  }
  return true;
}

}  // namespace

bool fold_node(Graph& graph, const Node& node, std::size_t limit_bytes, const Evaluator& evaluate) {
  const auto is_constant = [&](ValueId input) { return graph.type(input).constant != nullptr; };
  return can_fold(graph, node, limit_bytes, is_constant) && fold(graph, {&node, 1}, present(node.outputs), evaluate);
}

void fold_constants(Graph& graph, std::size_t limit_bytes, const Evaluator& evaluate) {
  const Movable is_movable(graph);
  std::vector<bool> will_be_constant(graph.values.size());
  std::vector<bool> is_wanted = result_flags(graph);
  const auto is_fixed = [&](ValueId input) { return graph.type(input).constant || will_be_constant[input]; };
  std::vector<Node> foldable;
  std::vector<Node> kept;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool folds = is_movable(node) && !node.is("DequantizeLinear") && can_fold(graph, node, limit_bytes, is_fixed);
    for (const ValueId value : present(folds ? node.outputs : node.inputs)) {
      (folds ? will_be_constant : is_wanted)[value] = true;
    }
    (folds ? foldable : kept).push_back(std::move(node));
  }
  std::vector<ValueId> wanted;
  for (const Node& node : foldable) {
    std::ranges::copy_if(present(node.outputs), std::back_inserter(wanted),
                         [&](ValueId output) { return is_wanted[output]; });
  }
  // All at once keeps the inner values short-lived. If that fails, node by node finds which one does.
  if (!fold(graph, foldable, wanted, evaluate)) {
    for (Node& node : foldable) {
      if (!fold_node(graph, node, limit_bytes, evaluate)) {
        graph.nodes.push_back(std::move(node));
      }
    }
  }
  std::ranges::move(kept, std::back_inserter(graph.nodes));
}

}  // namespace tenon
