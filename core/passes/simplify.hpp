// The passes that make a typed graph smaller before it is placed. None changes an answer or drops a check.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "core/passes/dataflow.hpp"

namespace tenon {

class OpRegistry;

/// Replaces each node whose elements inference knows: by a constant, or by a Sizes node that the planner evaluates.
void fold_sizes(Graph& graph);
/// The same for some nodes over the graph's values.
std::vector<Node> fold_sizes(Graph& graph, std::vector<Node> nodes, const Movable& is_movable);

/// Runs a graph that has no inputs, and returns its outputs.
using Evaluator = std::function<std::vector<ConstantPtr>(Graph)>;

/// The same, but a large result that equals an earlier one is that one. So if both branches of an If transpose the same
/// weights, they hold one copy, and backends pack one.
Evaluator sharing_equal_results(Evaluator evaluate);

/// Computes once what depends on constants alone, unless a node would add more than `limit_bytes` to them.
/// A node that fails is left for the run to report. Quantisation is kept, so that backends see integer weights.
void fold_constants(Graph& graph, std::size_t limit_bytes, const Evaluator& evaluate);

/// Folds one node whose inputs are all constants, within the same limit, and says whether it did. This is for the
/// quantised weights that no backend has claimed.
bool fold_node(Graph& graph, const Node& node, std::size_t limit_bytes, const Evaluator& evaluate);

/// Removes nodes whose output is provably their input: Identity, a Cast to the same type, and the like.
void drop_copies(Graph& graph);

/// Keeps one of the nodes, and one of the small constants, that are the same.
void merge_repeats(Graph& graph);

/// Removes nodes that neither feed an output nor have effects.
void remove_dead(Graph& graph);
/// The nodes that would remain of a graph that is not typed, if these were its outputs.
std::vector<Node> needed_nodes(const Graph& graph, const std::vector<ValueId>& outputs, const OpRegistry& registry);

}  // namespace tenon
