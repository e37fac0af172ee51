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

class ConstantFolder {
 public:
  ConstantFolder(Graph& graph, std::size_t limit_bytes, const Evaluator& evaluate)
      : graph_(graph),
        limit_bytes_(limit_bytes),
        evaluate_(evaluate),
        is_movable_(graph),
        is_fixed_(graph.values.size()) {}

  void run() {
    std::vector<Node> foldable;
    std::vector<Node> kept;
    std::vector<bool> is_wanted = result_flags(graph_);
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const bool folds = can_fold(node);
      for (const ValueId value : present(folds ? node.outputs : node.inputs)) {
        (folds ? is_fixed_ : is_wanted)[value] = true;
      }
      (folds ? foldable : kept).push_back(std::move(node));
    }
    // All at once keeps the inner values short-lived. If that fails, node by node finds which one does.
    if (!fold(foldable, is_wanted)) {
      const std::vector<bool> everything(graph_.values.size(), true);
      for (Node& node : foldable) {
        const auto is_constant = [&](ValueId input) { return input == no_value || graph_.type(input).constant; };
        if (!std::ranges::all_of(node.inputs, is_constant) || !fold({&node, 1}, everything)) {
          graph_.nodes.push_back(std::move(node));
        }
      }
    }
    std::ranges::move(kept, std::back_inserter(graph_.nodes));
  }

 private:
  bool can_fold(const Node& node) const {
    if (!is_movable_(node) || node.definition->execution == Execution::contents || node.is("DequantizeLinear")) {
      return false;
    }
    double growth = 0;
    for (const ValueId input : present(node.inputs)) {
      if (!graph_.type(input).constant && !is_fixed_[input]) {
        return false;
      }
      growth -= bytes_of(graph_.type(input)).value_or(0);
    }
    for (const ValueId output : present(node.outputs)) {
      const std::optional<double> bytes = bytes_of(graph_.type(output));
      if (!bytes) {
        return false;
      }
      growth += *bytes;
    }
    return growth <= static_cast<double>(limit_bytes_);
  }

  bool fold(std::span<const Node> nodes, const std::vector<bool>& is_wanted) {
    std::vector<ValueId> wanted;
    for (const Node& node : nodes) {
      std::ranges::copy_if(present(node.outputs), std::back_inserter(wanted),
                           [&](ValueId output) { return is_wanted[output]; });
    }
    if (wanted.empty()) {
      return true;
    }
    try {
      const std::vector<ConstantPtr> results = evaluate_(Excerpt(graph_).take(nodes, wanted));
      for (std::size_t position = 0; position < wanted.size(); ++position) {
        graph_.values[wanted[position]].type = ValueType::of(results[position]);
      }
    } catch (const Error&) {
      return false;
    }
    for (const Node& node : nodes) {
      for (const ValueId input : present(node.inputs)) {
        if (const ConstantPtr& source = graph_.type(input).constant) {
          source->evict(0, source->byte_size());
        }
      }
    }
    return true;
  }

  Graph& graph_;
  std::size_t limit_bytes_;
  const Evaluator& evaluate_;
  Movable is_movable_;
  std::vector<bool> is_fixed_;
};

}  // namespace

void fold_constants(Graph& graph, std::size_t limit_bytes, const Evaluator& evaluate) {
  ConstantFolder(graph, limit_bytes, evaluate).run();
}

}  // namespace tenon
