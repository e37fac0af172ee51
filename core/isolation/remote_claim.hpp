// Finds the regions that an isolated backend is handed.
//
// Its passes and not a predicate decide what it takes, so the worker is shown the free nodes and places them for a
// trial.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/isolation/remote_kernel.hpp"
#include "core/passes/backend_pass.hpp"

namespace tenon {

/// `plugins` are those whose operators the worker knows. The regions come back placed on the backend.
void claim_remotely(IsolatedBackend& isolated, const std::set<std::string>& plugins, const PassSetting& setting,
                    std::vector<PlacedNode>& nodes);

}  // namespace tenon
