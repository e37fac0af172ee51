// Placement's side of abi/regions.h: asks a backend about each node, and fuses the regions of those that it accepts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/passes/backend_pass.hpp"

namespace tenon {

class RegionClaim {
 public:
  /// Nothing if the backend lacks the extension. Throws if its table is at fault.
  static std::optional<RegionClaim> of(const Backend& backend);

  /// As the config switches it off.
  std::string pass_name() const { return backend_->name + ".regions"; }

  /// Why a node cannot be in one of the backend's regions, or nothing if it can.
  std::optional<std::string> refusal(const Node& node, const PassSetting& setting) const;
  /// The regions come back placed on the backend, and the nodes in a new running order.
  void claim(const PassSetting& setting, std::vector<PlacedNode>& nodes) const;

 private:
  RegionClaim(const Backend& backend, std::int64_t opset, const tenon_kernel& steps)
      : backend_(&backend), opset_(opset), steps_(steps) {}

  PlacedNode fuse(const Graph& graph, std::vector<PlacedNode> members, const std::vector<bool>& leaves) const;

  const Backend* backend_;
  std::int64_t opset_;
  tenon_kernel steps_;
};

}  // namespace tenon
