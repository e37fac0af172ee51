// Computing on an app's thread pool, so that two pools do not compete for the processors.
#pragma once

#include <cstddef>
#include <functional>

#include "tenon/detail/library.hpp"

namespace tenon {

/// While it lives, the Programs that its thread runs use the app's threads in place of the runtime's own.
class TENON_API LentThreads {
 public:
  using Task = void (*)(void* argument, std::size_t index);
  /// Calls the task once for each index below the count, on any threads, and returns when those calls have. The count
  /// is at most the runtime's `threads`. It must not throw. If it leaves an index out, the others do its work.
  using ParallelFor = std::function<void(std::size_t count, Task task, void* argument)>;

  explicit LentThreads(ParallelFor parallel_for);
  LentThreads(const LentThreads&) = delete;
  LentThreads& operator=(const LentThreads&) = delete;
  ~LentThreads();

 private:
  ParallelFor parallel_for_;
  const ParallelFor* outer_;
};

}  // namespace tenon
