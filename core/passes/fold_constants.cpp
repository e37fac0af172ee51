#include <algorithm>
#include <string_view>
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

/// A view of a constant keeps its bytes, so tied weights that are read under two shapes stay one range of the file.
bool fold_view(Graph& graph, const Node& node) {
  const auto is_constant = [&](ValueId input) { return graph.type(input).constant != nullptr; };
  if (node.definition->execution != Execution::view || !can_fold(graph, node, 0, is_constant)) {
    return false;
  }
  ValueType& type = graph.values[node.output()].type;
  type = ValueType::of(graph.type(node.input(0)).constant->reshaped(constants_of(type.shape.value()).value()));
  return true;
}

/// Finds the Transpose that turns the weights of a matmul into a table of embeddings. A backend may look those up in
/// the weights, where folding would hold the largest matrix of a language model twice.
class TiedTables {
 public:
  explicit TiedTables(const Graph& graph)
      : is_multiplied_(graph.values.size()), is_only_gathered_(graph.values.size(), true) {
    for (const Node& node : graph.nodes) {
      if (node.is("MatMul") && !graph.type(node.input(0)).constant) {
        is_multiplied_[node.input(1)] = true;
      }
      const bool is_lookup = node.is("Gather") && !graph.type(node.input(1)).constant;
      for (const ValueId input : present(node.inputs)) {
        is_only_gathered_[input] = is_only_gathered_[input] && is_lookup;
      }
    }
  }

  bool is_made_by(const Node& node) const {
    return node.is("Transpose") && is_multiplied_[node.input(0)] && is_only_gathered_[node.output()];
  }

 private:
  std::vector<bool> is_multiplied_;
  std::vector<bool> is_only_gathered_;
};

}  // namespace

Evaluator sharing_equal_results(Evaluator evaluate) {
  constexpr std::size_t smallest_shared = 4096;
  using Results = std::unordered_multimap<std::size_t, std::weak_ptr<const Constant>>;
  return [evaluate = std::move(evaluate), earlier = Results()](Graph graph) mutable {
    std::vector<ConstantPtr> results = evaluate(std::move(graph));
    for (ConstantPtr& result : results) {
      if (result->byte_size() < smallest_shared || result->dtype() == DType::string) {
        continue;
      }
      const std::string_view start(reinterpret_cast<const char*>(result->unaligned_data()), smallest_shared);
      const std::size_t hash = std::hash<std::string_view>()(start) + result->byte_size();
      const auto [first, last] = earlier.equal_range(hash);
      const auto equal = std::find_if(first, last, [&](const auto& entry) {
        const ConstantPtr known = entry.second.lock();
        return known && known->same_as(*result);
      });
      if (equal != last) {
        result = equal->second.lock();
      } else {
        earlier.emplace(hash, result);
      }
    }
    return results;
  };
}

bool fold_node(Graph& graph, const Node& node, std::size_t limit_bytes, const Evaluator& evaluate) {
  const auto is_constant = [&](ValueId input) { return graph.type(input).constant != nullptr; };
  return can_fold(graph, node, limit_bytes, is_constant) && fold(graph, {&node, 1}, present(node.outputs), evaluate);
}

void fold_constants(Graph& graph, std::size_t limit_bytes, const Evaluator& evaluate) {
  const Movable is_movable(graph);
  const TiedTables tied_tables(graph);
  std::vector<bool> will_be_constant(graph.values.size());
  std::vector<bool> is_wanted = result_flags(graph);
  const auto is_fixed = [&](ValueId input) { return graph.type(input).constant || will_be_constant[input]; };
  std::vector<Node> foldable;
  std::vector<Node> kept;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (is_movable(node) && fold_view(graph, node)) {
      continue;
    }
    const bool is_kept_for_backends = node.is("DequantizeLinear") || tied_tables.is_made_by(node);
    const bool folds = is_movable(node) && !is_kept_for_backends && can_fold(graph, node, limit_bytes, is_fixed);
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
