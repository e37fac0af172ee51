// Divides a graph into the fewest convex regions of the nodes that a backend accepts, in linear time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/passes/dataflow.hpp"

namespace tenon {

enum class Membership : std::uint8_t {
  refused,
  accepted,
  /// It costs nothing outside a region, as a view does, so it joins one only beside a member.
  optional,
};

/// Nodes that run one after another, by their positions in a list.
struct Stage {
  std::vector<std::size_t> nodes;
  bool is_region = false;
};

/// A new running order of all the nodes, in which regions alternate with the rest. No two regions can be joined, since
/// a path leads from one to the next through a refused node. Only movable and fused nodes may be members, and the
/// others keep their order among themselves.
std::vector<Stage> find_regions(const Graph& graph, std::span<const Node* const> nodes,
                                std::span<const Membership> memberships, const Movable& is_movable);

}  // namespace tenon
