// Stopping a run that is under way.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "tenon/detail/library.hpp"
#include "tenon/program.hpp"

namespace tenon {

/// While it lives, it can stop what its thread runs, queues or waits for. That then throws an Error, between two
/// kernels or two turns of a loop, and leaves the Program, its Context and all arrays usable. Later calls throw at
/// once.
class TENON_API Cancellation {
 public:
  Cancellation();
  /// Also stops once this much time has passed.
  explicit Cancellation(std::chrono::steady_clock::duration time_limit);
  /// Also stops once `should_stop` says so. It is asked on this thread alone, at most every 20 ms.
  explicit Cancellation(std::function<bool()> should_stop);
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation();

  /// Any thread may call it, and so may a signal handler.
  void cancel() const noexcept;
  /// Whether it has been cancelled, or a run has met its time limit.
  bool is_cancelled() const noexcept;

 private:
  std::shared_ptr<detail::StopSignal> signal_;
};

}  // namespace tenon
