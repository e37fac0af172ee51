// Finds leaks by repeating the same work. A cache soon stops growing under that, and a leak never does.
#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "cli/plugin_check/isolation.hpp"
#include "core/loader/plugins.hpp"

namespace tenon::cli {

/// What the process has computed for, on all its threads. Unlike the clock, it does not depend on the machine's load.
inline double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// The bytes that malloc has handed out. It is exact in a process that uses one thread.
std::int64_t heap_in_use();

/// Work that must give back all the memory that it takes, once it has run a few times.
struct Cycle {
  std::string title;
  /// Completes "each time that", as in "it runs".
  std::string_view occasion;
  std::function<void()> run;
  /// How many repeats are worth doing when nothing is amiss.
  std::size_t first_round = 1;
};

/// Throws if the heap or the address space keeps growing. That covers a device whose memory is the process's own.
void require_no_host_leak(const Cycle& cycle, const Announce& announce);

/// For any other device, whose free memory can be measured only by taking it all for a moment. A backend's pool may
/// then keep that, so this comes last in its process. It is unclaimed if the device's memory is the host's.
Finding check_device_leaks(const Backend& backend, std::span<const Cycle> cycles, const Announce& announce);

}  // namespace tenon::cli
