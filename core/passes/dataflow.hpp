// Questions about a typed graph that several passes ask.
#pragma once

#include <algorithm>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// The operands that are not omitted.
std::vector<ValueId> present(const std::vector<ValueId>& operands);

/// By value: whether it leaves the graph.
std::vector<bool> result_flags(const Graph& graph);

/// By value: whether some node writes to it.
std::vector<bool> mutated_flags(const Graph& graph);

/// Whether running the node, or a node in its subgraphs, does more than make its outputs.
bool has_effects(const Node& node);

/// Which values some outputs need, found by visiting the nodes from the last to the first.
class Liveness {
 public:
  Liveness(const Graph& graph, const std::vector<ValueId>& outputs);

  bool is_live(ValueId value) const { return value != no_value && is_live_[value]; }
  bool makes_live_value(const Node& node) const;
  /// Whether the node has to run. If so, its inputs become live.
  bool visit(const Node& node, bool must_run = false);

 private:
  std::vector<bool> is_live_;
};

/// Tells which nodes a pass may remove, repeat or move.
class Movable {
 public:
  explicit Movable(const Graph& graph) : mutated_(mutated_flags(graph)) {}

  /// Its sizes need no rule to run again, and when it runs among the readers of its inputs does not matter.
  bool operator()(const Node& node) const;
  bool is_mutated(ValueId value) const { return value < mutated_.size() && mutated_[value]; }

 private:
  std::vector<bool> mutated_;
};

}  // namespace tenon
