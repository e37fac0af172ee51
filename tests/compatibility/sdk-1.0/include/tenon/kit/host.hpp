// The host's log and thread pool.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <string>

#include "tenon/abi/host.h"
#include "tenon/kit/guard.hpp"

namespace tenon::kit {

class Host {
 public:
  explicit Host(const tenon_host* host) : host_(host) {}

  int thread_count() const { return static_cast<int>(host_->thread_count); }
  void log(tenon_log_level level, const std::string& text) const { host_->log(host_, level, text.c_str()); }

  /// Calls `task(index, worker)` for each index below `count`, and rethrows the first exception.
  template <typename Task>
  void parallel_for(std::int64_t count, const Task& task) const {
    if (count <= 1) {
      if (count == 1) {
        task(std::int64_t{0}, 0);
      }
      return;
    }
    struct Loop {
      const Task* task;
      std::atomic<bool> faulted;
      std::exception_ptr fault;
    } loop{&task, false, nullptr};
    const tenon_task turn = [](void* context, std::uint64_t index, std::uint32_t worker) {
      auto& shared = *static_cast<Loop*>(context);
      try {
        (*shared.task)(static_cast<std::int64_t>(index), static_cast<int>(worker));
      } catch (...) {
        if (!shared.faulted.exchange(true)) {
          shared.fault = std::current_exception();
        }
      }
    };
    host_->parallel_for(host_, static_cast<std::uint64_t>(count), turn, &loop);
    if (loop.fault) {
      std::rethrow_exception(loop.fault);
    }
  }

  /// Calls `task(begin, end, worker)` on one part of [0, count) per thread, none shorter than `grain`.
  template <typename Task>
  void parallel_ranges(std::int64_t count, std::int64_t grain, const Task& task) const {
    const std::int64_t parts = std::clamp<std::int64_t>(count / std::max<std::int64_t>(grain, 1), 1, thread_count());
    parallel_for(count > 0 ? parts : 0, [&](std::int64_t part, int worker) {
      task(count * part / parts, count * (part + 1) / parts, worker);
    });
  }

  /// The table of a host extension. Without it, the request at hand is unsupported.
  template <typename Table>
  const Table& extension(const char* name, std::uint32_t version) const {
    const void* table = host_->extension(host_, name, version);
    if (table == nullptr) {
      unsupported("the host lacks version ", version, " of the extension ", name);
    }
    return *static_cast<const Table*>(table);
  }

  const tenon_host* raw() const { return host_; }

 private:
  const tenon_host* host_;
};

}  // namespace tenon::kit
