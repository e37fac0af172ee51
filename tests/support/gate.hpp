// Holds threads up until a test lets them go, so that no test rests on timing.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "tenon/error.hpp"

namespace tenon::testing {

class Gate {
 public:
  /// Waits until the gate is open.
  void pass() {
    std::unique_lock lock(mutex_);
    ++arrived_;
    has_changed_.notify_all();
    wait(lock, [&] { return is_open_; });
  }

  /// Waits until this many threads have come to it.
  void await(int count) {
    std::unique_lock lock(mutex_);
    wait(lock, [&] { return arrived_ >= count; });
  }

  void open() {
    const std::scoped_lock lock(mutex_);
    is_open_ = true;
    has_changed_.notify_all();
  }

  void reset() {
    const std::scoped_lock lock(mutex_);
    is_open_ = false;
    arrived_ = 0;
  }

 private:
  /// The limit only turns a hang into a failure.
  template <typename Condition>
  void wait(std::unique_lock<std::mutex>& lock, const Condition& holds) {
    if (!has_changed_.wait_for(lock, std::chrono::minutes(2), holds)) {
      throw Error(Status::failed, "the test is stuck at a gate");
    }
  }

  std::mutex mutex_;
  std::condition_variable has_changed_;
  int arrived_ = 0;
  bool is_open_ = false;
};

}  // namespace tenon::testing
