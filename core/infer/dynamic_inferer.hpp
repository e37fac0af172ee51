// Applies a node's rule to the concrete shapes of a call.
#pragma once

#include <span>

#include "core/graph/graph.hpp"
#include "tenon/config.hpp"

namespace tenon {

/// For a node that static inference has typed. Omitted inputs are null. A size that is still not a number,
/// or a rank that is still unknown, is the kernel's to give. Faults read as they do at load.
RuleResult infer_concrete(const Graph& graph, const Node& node, std::span<const ValueType* const> inputs,
                          const Limits& limits = {});

}  // namespace tenon
