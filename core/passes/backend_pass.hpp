// The host's side of abi/passes.h: shows a graph to a backend's pass, and checks what it proposes.
#pragma once

#include <vector>

#include "core/passes/dataflow.hpp"
#include "core/passes/placement.hpp"
#include "core/passes/region_editor.hpp"

namespace tenon {

struct PassSetting {
  Graph& graph;
  const Inference& inference;
  CheckList& checks;
  const std::vector<bool>& is_result;
  const Movable& is_movable;
  const Host& host;
};

/// What is left of the nodes that an editor was made for, and its replacements.
std::vector<PlacedNode> in_running_order(const RegionEditor& editor, std::vector<PlacedNode> nodes,
                                         std::vector<std::vector<PlacedNode>> replacements);

/// Fused nodes come back placed on the backend. The nodes of a rewrite come back waiting for it.
void run_backend_pass(const Pass& pass, const Backend& backend, const PassSetting& setting,
                      std::vector<PlacedNode>& nodes);

}  // namespace tenon
