// What a Runtime is: its config, its host services, its plugins and its started backends.
#pragma once

#include <functional>
#include <memory>

#include "core/execute/attachments.hpp"
#include "core/execute/devices.hpp"
#include "core/memory/memory_budget.hpp"
#include "core/passes/placement_policy.hpp"
#include "core/passes/switches.hpp"
#include "core/plan/compile_cache.hpp"

namespace tenon {

enum class Purpose : std::uint8_t { run, compile };

struct Platform {
  /// Loads the plugins and starts the backends.
  explicit Platform(Config settings, Purpose purpose = Purpose::run);

  const Config config;
  const CompileCache compile_cache;
  const Host host;
  Plugins plugins;
  const PlacementPolicy policy;
  const PlacementPolicy host_policy;
  const PassSwitches switches;
  const Devices devices;
  const MemoryBudget budget;
  Attachments attachments;
  /// Is told the fraction of a load that is done; may be empty.
  std::function<void(double)> progress;
};

}  // namespace tenon
