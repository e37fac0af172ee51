// The host's side of abi/passes.h: shows a graph to a backend's pass, and checks what it proposes.
#pragma once

#include <vector>

#include "core/passes/dataflow.hpp"
#include "core/passes/placement.hpp"

namespace tenon {

struct PassSetting {
  Graph& graph;
  const Inference& inference;
  CheckList& checks;
  const std::vector<bool>& is_result;
  const Movable& is_movable;
  const Host& host;
};

/// Fused nodes come back placed on the backend. The nodes of a rewrite come back waiting for it.
void run_backend_pass(const Pass& pass, const Backend& backend, const PassSetting& setting,
                      std::vector<PlacedNode>& nodes);

}  // namespace tenon
