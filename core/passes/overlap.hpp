// Orders placed nodes so that the host and its devices work on independent branches at the same time.
#pragma once

#include <vector>

#include "core/passes/placement.hpp"

namespace tenon {

/// List scheduling for a host that queues work and blocks only to read a device's result: it first queues what devices
/// can do, then does its own work, and waits last. A graph that runs in one place, or has effects, keeps its order.
///
/// Returns, by value, whether a device makes it for a reader elsewhere. Such a value is worth downloading at once,
/// ahead of the device's further work. The result may be shorter than the table of values.
std::vector<bool> order_for_overlap(const Graph& graph, std::vector<PlacedNode>& nodes);

}  // namespace tenon
