// The one pool of threads that a runtime lends to its backends.
#pragma once

#include <cstdint>
#include <memory>

#include "tenon/abi/host.h"

namespace tenon {

/// The processors that this process may use, by its affinity mask and its cgroup's quota.
int available_threads();

class ThreadPool {
 public:
  /// The caller of a loop counts as one of the threads.
  explicit ThreadPool(int thread_count);
  ~ThreadPool();

  int thread_count() const;
  /// As tenon_host::parallel_for. Allocates nothing.
  void parallel_for(std::uint64_t count, tenon_task task, void* context);

 private:
  struct Workers;
  std::unique_ptr<Workers> workers_;
};

}  // namespace tenon
