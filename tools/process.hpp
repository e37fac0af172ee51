// What the process has cost so far.
#pragma once

#include <chrono>

namespace tenon::tools {

using Clock = std::chrono::steady_clock;

inline double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

/// When the process started. The first call, which main makes, goes back by the processor time that
/// loading the program took: the kernel's own record is only good to 10 ms.
Clock::time_point process_start();

/// The most memory that was ever resident, in MiB.
double peak_rss_mb();

}  // namespace tenon::tools
