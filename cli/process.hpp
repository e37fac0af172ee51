// What the process has cost so far.
#pragma once

#include "core/os/clock.hpp"

namespace tenon::cli {

/// When the process started. The first call, which main makes, goes back by the processor time that
/// loading the program took: the kernel's own record is only good to 10 ms.
Clock::time_point process_start();

/// The most memory that was ever resident, in MiB.
double peak_rss_mb();

}  // namespace tenon::cli
