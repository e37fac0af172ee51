// Walks typed nodes backward, and writes the nodes that compute gradients. Programs and the tape both use it.
#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "core/infer/node_inferer.hpp"

namespace tenon {

/// The gradient of a result, of its type and shape.
struct Seed {
  ValueId result = no_value;
  ValueId gradient = no_value;
};

struct BackwardNodes {
  /// Typed, in running order, and each is needed for some gradient.
  std::vector<Node> nodes;
  /// Per source, or no_value if it is zero.
  std::vector<ValueId> gradients;
  /// The sources, and the values of floats that follow from them.
  std::unordered_set<ValueId> active;
};

/// `forward` are typed nodes over the graph's values, to which this adds. Throws an Error that names a node between a
/// source and a result that has no gradient.
BackwardNodes apply_chain_rule(const Inference& inference, Graph& graph, std::span<const Node> forward,
                               std::span<const ValueId> sources, std::span<const Seed> seeds);

/// Adds the values of floats that follow from those that are active already.
void spread_activity(const Graph& graph, std::span<const Node> nodes, std::unordered_set<ValueId>& active);

/// Drops the nodes that none of the `needed` values follows from. Those may include no_value.
void keep_needed(std::vector<Node>& nodes, std::span<const ValueId> needed, std::size_t value_count);

/// Whether running the node again could give other outputs, or do anything twice.
bool is_unrepeatable(const Node& node);

/// How many outputs a node must give, wanted or not, if it is to be differentiated. What an operator drew cannot be
/// drawn again, so it is asked for them all: for Dropout, the mask too.
std::size_t outputs_to_keep(const Definition& definition);

/// The opset under which a typed node finds its definition again, and is not upgraded twice.
std::int64_t upgraded_opset(const Node& node, const OpRegistry& registry);

}  // namespace tenon
