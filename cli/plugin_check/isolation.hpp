// Runs a piece of checking in a child process, so that a crash or a hang is only a line in the report.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tenon::cli {

struct Finding {
  /// `unclaimed` is for cases that the plugin takes no part in.
  enum class Verdict : std::uint8_t { passed, failed, skipped, unclaimed };

  Verdict verdict = Verdict::passed;
  std::string detail;
  /// The operators that were exercised, or whatever else the child has to tell.
  std::vector<std::string> names;
};

/// Tells the parent which case begins, and restarts the clock.
using Announce = std::function<void(const std::string& title)>;

/// An exception is a failure. A failure names the case that was announced last. The caller must have no threads.
Finding isolated(const std::function<Finding(const Announce&)>& work, std::chrono::milliseconds patience);

}  // namespace tenon::cli
