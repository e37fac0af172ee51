// What a Runtime is: its config, its host services, its plugins and its started backends.
#pragma once

#include <functional>
#include <optional>

#include "core/passes/placement_policy.hpp"
#include "core/passes/switches.hpp"

namespace tenon {

/// The host's extension tables.
std::vector<HostExtension> host_extensions();

struct Platform {
  /// Loads the plugins and starts the backends.
  explicit Platform(Config settings);

  const Config config;
  const Host host;
  Plugins plugins;
  const PlacementPolicy policy;
  const PlacementPolicy host_policy;
  const PassSwitches switches;
  /// Is told the fraction of a load that is done; may be empty.
  std::function<void(double)> progress;
};

}  // namespace tenon
