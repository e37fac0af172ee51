// The types of a segment's values for one set of sizes. Most come from evaluating the inferred expressions.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/ops/definition.hpp"
#include "core/plan/planner.hpp"
#include "core/plan/shape_table.hpp"

namespace tenon {

/// Whether the node's output follows from sizes, as that of Shape does, so that no kernel runs.
inline bool is_evaluated(const Node& node) { return !node.fused && node.definition->execution == Execution::contents; }

class ConcreteTypes final : public TypeSource {
 public:
  /// Writes the symbols that rules settle to `bindings`. `shapes` is a quicker way to those that it has.
  ConcreteTypes(const GraphContext& graph_context, std::span<std::int64_t> bindings, ShapeTable* shapes = nullptr)
      : TypeSource(graph_context.graph, graph_context.is_result),
        graph_(graph_context.graph),
        bindings_(bindings),
        shapes_(shapes) {}

  void add_arrival(ValueId value, const Arrival& arrival);
  /// Runs the rule of an open node, whose facts are then the ones given until the next.
  void apply_rule(const Node& node);
  const std::vector<std::pair<std::uint32_t, std::int64_t>>& settled() const { return settled_; }

  /// Nothing if it is the kernel's to give.
  std::optional<Integers> shape(ValueId value) const;
  /// Kernels see as constants only what is the same on every call.
  ValueType type(ValueId value) const override;
  std::vector<Fact> facts(const Node& node) const override;
  Bindings bindings() const override { return bindings_; }

  /// The elements of a value that follows from sizes.
  ConstantPtr elements(ValueId value) const;
  /// All that is known of an output that its kernel sizes.
  void describe_partial(PlannedTensor& tensor) const;
  /// Whether the node has an effect, or an output that may have elements. Throws if one has too many.
  bool has_work(const Node& node) const;

 private:
  /// Rules see the elements too, wherever they are known.
  ValueType type_with_elements(ValueId value) const;

  const Graph& graph_;
  std::span<std::int64_t> bindings_;
  ShapeTable* shapes_;
  /// The values that have arrived, and those that a rule has given.
  std::unordered_map<ValueId, ValueType> known_;
  std::vector<Fact> open_facts_;
  std::vector<std::pair<std::uint32_t, std::int64_t>> settled_;
};

}  // namespace tenon
