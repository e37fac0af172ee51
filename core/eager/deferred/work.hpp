// Lazy evaluation, as in MLX or MXNet's deferred compute: work that waits until something needs its results.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/engine/failure.hpp"
#include "core/os/fork_locks.hpp"
#include "tenon/eager.hpp"

namespace tenon {

class DeferredWork;

/// An array as it was at one moment: a copy of it, or else the work that makes it.
struct DeferredSource {
  Array copy;
  std::shared_ptr<DeferredWork> work;
  std::size_t result = 0;
};

/// Thread-safe. Nothing here recurses, so a chain can be of any length.
class DeferredWork {
 public:
  /// It must not write to its inputs.
  using Compute = std::function<std::vector<Array>(Inputs)>;

  /// It will run under the named scopes that are around this call, and with its stamp.
  DeferredWork(std::vector<DeferredSource> inputs, Compute compute);
  /// The work of writing `next` to an array that holds `previous`.
  static std::shared_ptr<DeferredWork> write(DeferredSource previous, DeferredSource next);
  DeferredWork(const DeferredWork&) = delete;
  DeferredWork& operator=(const DeferredWork&) = delete;
  ~DeferredWork();

  bool is_queued() const { return is_queued_; }
  /// Queues the work, after what it follows from, unless that has been done. Nothing may write to the result.
  /// If it throws, asking again tries again.
  static Array result(const std::shared_ptr<DeferredWork>& goal, std::size_t position);
  /// Goes back through a chain of writes to the last one that has been queued, or else to what the first wrote over.
  static DeferredSource before_pending_writes(DeferredSource source);

 private:
  /// Queues the work, or else adds to `missing` what must come first.
  void try_to_queue(std::vector<std::shared_ptr<DeferredWork>>& missing);

  WorkMutex mutex_;
  std::atomic<bool> is_queued_ = false;
  bool is_write_ = false;
  std::vector<DeferredSource> inputs_;
  Compute compute_;
  std::string scope_;
  CallStamp stamp_ = CallStamp::current();
  std::vector<Array> results_;
};

}  // namespace tenon
