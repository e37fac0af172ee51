// Finds a fast placement by timing whole candidates, since the costs of steps do not add up.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/feeds.hpp"
#include "core/os/clock.hpp"

namespace tenon::cli {

struct TimedPlacement {
  std::string title;
  Config config;
  /// The median time of a call; infinite if it failed or was given up.
  double milliseconds = 0;
};

struct Tuning {
  /// The config as it was given, and the fastest in which one backend leads with only the host behind it.
  TimedPlacement listed;
  TimedPlacement single;
  TimedPlacement chosen;
  std::size_t candidate_count = 0;
};

/// Reports each candidate on standard error. The single backends are always timed, and mixed placements only until the
/// time is up. Throws if no candidate runs.
Tuning tune(const std::filesystem::path& model, const Config& config, const std::vector<Feed>& feeds,
            Clock::duration budget);

}  // namespace tenon::cli
