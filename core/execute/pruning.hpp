// Running a model for some of its outputs.
#pragma once

#include <memory>
#include <vector>

#include "core/execute/executor.hpp"

namespace tenon {

/// Removes what only the other outputs need from a graph that is not typed. Inputs and outputs keep their positions,
/// so an output that is not chosen becomes an empty constant.
Graph pruned_source(Graph source, const std::vector<bool>& chosen, const OpRegistry& registry);

/// By input: whether neither a node nor an output reads it.
std::vector<bool> unread_inputs(const Graph& graph);

/// The part of `whole` that computes `pruned`, with the same kernels and packed weights. Null if the two parts cannot
/// be told apart there: a backend has fused them for good, or the sizes of one were inferred from the other's inputs.
std::shared_ptr<const Compiled> prune_compiled(std::shared_ptr<const Compiled> whole, const Graph& pruned,
                                               const std::vector<bool>& chosen, std::size_t plan_cache_size);

}  // namespace tenon
