// The one pool of threads that a runtime lends to its backends.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/os/processors.hpp"
#include "tenon/abi/host.h"

namespace tenon {

/// Its threads start with the first loop that needs them, and again in the child after a fork.
class ThreadPool {
 public:
  /// The caller of a loop counts as one of the threads.
  explicit ThreadPool(int thread_count);
  ~ThreadPool();

  int thread_count() const { return thread_count_; }
  /// As tenon_host::parallel_for. The task must not throw. Once the threads are awake, a loop costs no
  /// allocation, lock or system call.
  void parallel_for(std::uint64_t count, tenon_task task, void* context) noexcept;

 private:
  class Workers;

  bool start_workers(std::uint32_t process) noexcept;

  int thread_count_;
  int processor_count_ = available_threads();
  /// The process that has a loop running, or 0. A child thus ignores a loop that it inherited.
  std::atomic<std::uint32_t> busy_in_ = 0;
  std::unique_ptr<Workers> workers_;
};

}  // namespace tenon
