// Inference through the subgraphs of If, Loop, Scan and SequenceMap.
#pragma once

#include <span>

#include "core/infer/node_inferer.hpp"

namespace tenon {

/// Does the work of a rule for a node that has subgraphs. It points each Subgraph at its typed copy, made by
/// `infer_graph`, or sets its fault, and fills `result.outputs`. `inputs` end with the captured values. An
/// output's size is an expression of outer symbols or a fresh symbol, and never mentions an inner one.
void infer_subgraphs(const Inference& inference, Node& node, std::span<const ValueType* const> inputs,
                     RuleResult& result);

}  // namespace tenon
