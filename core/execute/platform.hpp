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
#include "core/plan/recent_cache.hpp"

namespace tenon {

enum class Purpose : std::uint8_t { run, compile };

struct Platform {
  /// Opens a plugin in a worker, for a platform that is still being made.
  using Isolator = std::unique_ptr<Proxy> (*)(const Platform&, const std::string& listed);

  /// Loads the plugins and starts the backends.
  explicit Platform(Config settings, Purpose purpose = Purpose::run, Isolator isolator = nullptr);

  /// One of this platform's policies less a backend. It lives as long as the platform.
  const PlacementPolicy& policy_without(const PlacementPolicy& whole, const Backend& backend) const;

  const Config config;
  const CompileCache compile_cache;
  const Host host;
  Plugins plugins;
  const PlacementPolicy policy;
  /// For constant folding: the backends on host memory in this process.
  const PlacementPolicy host_policy;
  const PassSwitches switches;
  const Devices devices;
  const MemoryBudget budget;
  Attachments attachments;
  /// Is told the fraction of a load that is done; may be empty.
  std::function<void(double)> progress;

 private:
  using Reduction = std::pair<const PlacementPolicy*, const Backend*>;
  mutable RecentCache<Reduction, std::shared_ptr<const PlacementPolicy>> reduced_policies_{SIZE_MAX};
};

}  // namespace tenon
