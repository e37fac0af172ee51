// Gradients of If, Loop and Scan. Nothing inside a body is kept, so the way back computes it again.
#pragma once

#include "core/infer/node_inferer.hpp"
#include "core/ops/gradients/backward.hpp"

namespace tenon {

/// Empty for any other operator.
Gradient control_flow_gradient(const Inference& inference, const Node& node);

/// Adds a Scan node, for a gradient that goes through steps whose number only a run can tell.
std::vector<math::Term> add_scan(const Inference& inference, const ScanRequest& request);

}  // namespace tenon
