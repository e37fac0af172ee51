#include "cli/plugin_check/leaks.hpp"

#include <malloc.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include "core/memory/storage.hpp"
#include "core/report/table.hpp"

namespace tenon::cli {
namespace {

/// Memory that still grows after this many repeats, or this many bytes, is no cache of the same work.
constexpr std::size_t most_cached_repeats = 4096;
constexpr std::int64_t most_cached_bytes = std::int64_t{512} << 20U;
/// Less than malloc's smallest chunk.
constexpr std::int64_t least_leak = 8;
/// Work that is too slow to reach those bounds in this time must grow by this much each time to count as leaking.
constexpr double most_seconds = 5;
constexpr std::int64_t least_leak_of_slow_work = 16 << 10;
constexpr int least_rounds = 3;
constexpr std::size_t repeats_per_timeout = 16;

/// Returns by how many bytes the use of memory has grown since it was last asked.
using Gauge = std::function<std::int64_t()>;

/// glibc counts the chunks in a thread's cache as in use. With that cache full, they are a constant.
void fill_thread_cache() {
  constexpr std::size_t size_step = 16;
  constexpr std::size_t largest_cached = 1032;
  std::array<void* volatile, 12> chunks{};
  for (std::size_t size = 24; size <= largest_cached; size += size_step) {
    for (void* volatile& chunk : chunks) {
      chunk = std::malloc(size);
    }
    for (void* chunk : chunks) {
      std::free(chunk);
    }
  }
}

struct ProcessPages {
  ProcessPages() { std::ifstream("/proc/self/statm") >> mapped >> resident; }

  std::int64_t mapped = 0;
  std::int64_t resident = 0;
};

/// Repeats the work in rounds that double, until one leaves no growth behind. Returns the bytes lost in each repeat.
std::optional<std::int64_t> leak_rate(const Cycle& cycle, const Gauge& growth, const Announce& announce) {
  const double start = processor_seconds();
  std::size_t done = 0;
  std::int64_t total = 0;
  std::optional<std::int64_t> rate;
  growth();
  for (int round = 1;; ++round) {
    const std::size_t repeats = std::max(done, cycle.first_round);
    try {
      for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
        if (repeat % repeats_per_timeout == 0) {
          announce(cycle.title);
        }
        cycle.run();
      }
    } catch (const Error&) {
      if (!rate) {
        throw;
      }
      return rate;  // The memory ran out.
    }
    const std::int64_t grown = growth();
    rate = grown / static_cast<std::int64_t>(repeats);
    total += grown;
    if (*rate < least_leak) {
      return std::nullopt;
    }
    if (round >= least_rounds && (done >= most_cached_repeats || total >= most_cached_bytes)) {
      return rate;
    }
    done += repeats;
    const double seconds = processor_seconds() - start;
    const bool is_slow = seconds / static_cast<double>(done) * 2 * most_cached_repeats > most_seconds;
    if (round >= least_rounds && is_slow && *rate < least_leak_of_slow_work && done < most_cached_repeats / 2) {
      return std::nullopt;
    }
    if (round >= least_rounds && seconds > most_seconds && *rate >= least_leak_of_slow_work) {
      return rate;
    }
  }
}

void require_no_leak(const Cycle& cycle, std::string_view memory, const Gauge& growth, const Announce& announce) {
  if (const std::optional<std::int64_t> rate = leak_rate(cycle, growth, announce)) {
    invalid("it leaks about {} of {} each time that {}", format_bytes(*rate), memory, cycle.occasion);
  }
}

std::int64_t free_system_memory() {
  struct sysinfo system{};
  sysinfo(&system);
  return static_cast<std::int64_t>(system.freeram * system.mem_unit);
}

/// All that the device will give. Nothing if that has no end, or comes out of the host's memory, which must not be
/// exhausted.
std::optional<std::int64_t> free_device_memory(const Backend& backend) {
  constexpr std::int64_t smallest_block = 256;
  constexpr std::int64_t first_block = 1 << 20;
  constexpr std::int64_t telling_in_process = 8 << 20;
  constexpr std::int64_t telling_in_system = 256 << 20;
  constexpr std::int64_t most_bytes = std::int64_t{1} << 40U;
  constexpr std::size_t most_blocks = 4096;
  const auto in_process = [] { return heap_in_use() + ProcessPages().resident * sysconf(_SC_PAGESIZE); };
  const std::int64_t process_before = in_process();
  const std::int64_t system_before = free_system_memory();
  std::vector<std::shared_ptr<Storage>> blocks;
  std::int64_t held = 0;
  bool is_rising = true;
  for (std::int64_t block = first_block; block >= smallest_block;) {
    try {
      blocks.push_back(Storage::on_device(backend, block, nullptr));
    } catch (const Error&) {
      is_rising = false;
      block /= 2;
      continue;
    }
    held += block;
    block *= is_rising ? 2 : 1;
    if ((held >= telling_in_process && in_process() - process_before > held / 2) ||
        (held >= telling_in_system && system_before - free_system_memory() > held / 2) || held >= most_bytes ||
        blocks.size() >= most_blocks) {
      return std::nullopt;
    }
  }
  return held;
}

}  // namespace

std::int64_t heap_in_use() {
  fill_thread_cache();
#if __GLIBC_PREREQ(2, 33)
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
#else
  const struct mallinfo heap = mallinfo();
  return std::int64_t{static_cast<unsigned>(heap.uordblks)} + static_cast<unsigned>(heap.hblkhd);
#endif
}

void require_no_host_leak(const Cycle& cycle, const Announce& announce) {
  std::int64_t heap = 0;
  std::int64_t mapped = 0;
  const auto growth = [&] {
    const std::int64_t mapped_before = std::exchange(mapped, ProcessPages().mapped * sysconf(_SC_PAGESIZE));
    const std::int64_t heap_before = std::exchange(heap, heap_in_use());
    return std::max(heap - heap_before, mapped - mapped_before);
  };
  require_no_leak(cycle, "memory", growth, announce);
}

Finding check_device_leaks(const Backend& backend, std::span<const Cycle> cycles, const Announce& announce) {
  const auto run_all = [&] {
    for (const Cycle& cycle : cycles) {
      announce(cycle.title);
      for (std::size_t repeat = 0; repeat < cycle.first_round; ++repeat) {
        cycle.run();
      }
    }
  };
  std::optional<std::int64_t> spare = free_device_memory(backend);
  if (!spare) {
    return {Finding::Verdict::unclaimed};
  }
  const auto growth = [&] {
    const std::int64_t before = *spare;
    spare = free_device_memory(backend).value_or(before);
    return before - *spare;
  };
  try {
    run_all();
  } catch (const Error& fault) {
    if (growth() < least_leak) {
      return {Finding::Verdict::skipped, fmt::format("it cannot run once the device has been full: {}", fault.what())};
    }
    invalid("it leaks device memory, until: {}", fault.what());
  }
  // Measuring is slow, so the cycles are told apart only if something is amiss.
  for (const Cycle& cycle : growth() >= least_leak ? cycles : std::span<const Cycle>()) {
    require_no_leak(cycle, "device memory", growth, announce);
  }
  return {Finding::Verdict::passed, format_bytes(*spare) + " stay free"};
}

}  // namespace tenon::cli
