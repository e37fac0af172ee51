// Raises spelled-out formulas to composite operators, so that a backend can be offered them whole.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/passes/backend_pass.hpp"
#include "core/passes/composite_patterns.hpp"

namespace tenon {

/// Replaces each match among the nodes that are waiting and that the config leaves free, if `is_wanted` takes the
/// composite. One that replaces its members by itself keeps them as its body.
void raise_composites(std::span<const Pattern> patterns, const PassSetting& setting, std::vector<PlacedNode>& nodes,
                      const std::function<bool(const Node&)>& is_wanted);

/// The same for spelled-out attention, among the nodes that may go to this backend.
void raise_attention(const Backend& backend, const PassSetting& setting, std::vector<PlacedNode>& nodes,
                     const std::function<bool(const Node&)>& is_wanted);

}  // namespace tenon
