// Gives each node to the first backend that takes it: whole, as part of a region, or in parts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/infer/node_inferer.hpp"
#include "core/passes/placement_policy.hpp"
#include "core/passes/switches.hpp"

namespace tenon {

struct PlacedNode {
  Node node;
  /// Both are null for a node that the core computes.
  Candidate choice;
  Pin pin;
  /// What the backends before its own said.
  std::string reason;
  /// For a composite: the part that keeps it from the backend whose turn it is.
  std::string missing_part = {};
};

/// Why no backend takes a node, by the name that the file gives it.
using Refusals = std::map<std::string, std::string>;

/// Takes the graph's nodes and returns them placed, in running order. Decompositions and rewrites add to the
/// graph's values and checks. Throws if no backend takes a node, with each one's reason. Given `refusals`, it
/// notes such nodes there instead, and leaves them unplaced.
std::vector<PlacedNode> place(Graph& graph, const Inference& inference, const PlacementPolicy& policy,
                              const PassSwitches& switches, Refusals* refusals = nullptr);

}  // namespace tenon
