// Placement's side of abi/regions.h: asks a backend about each node, and fuses the regions of those that it accepts.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/passes/backend_pass.hpp"
#include "core/passes/region_finder.hpp"

namespace tenon {

/// Is given a fused node whose inputs are all that its members read. It puts the kernel's own first, and counts them.
using RegionFinisher = std::function<void(Node&, FusedKernel&)>;

/// Puts the nodes in the order of the stages, with each region as one node that is placed on this kernel.
void fuse_regions(const Backend& backend, const tenon_kernel& steps, const PassSetting& setting,
                  const std::vector<Stage>& stages, std::vector<PlacedNode>& nodes, const RegionFinisher& finish);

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

  void finish(const Graph& graph, Node& node, FusedKernel& fused) const;

  const Backend* backend_;
  std::int64_t opset_;
  tenon_kernel steps_;
};

}  // namespace tenon
