// Times a device's steps without holding the host up: a thread waits for an event after each.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "core/memory/stream.hpp"
#include "core/os/clock.hpp"

namespace tenon {

/// For one stream. The times are good to a thread's wake-up, some tens of microseconds.
class DeviceClock {
 public:
  /// Is told, on the clock's thread, when the device began and ended a step.
  using Listener = std::function<void(Clock::time_point start, Clock::time_point end)>;

  DeviceClock() = default;
  DeviceClock(const DeviceClock&) = delete;
  DeviceClock& operator=(const DeviceClock&) = delete;
  /// Waits until every listener has been told.
  ~DeviceClock();

  /// Times what the stream has been given since the last call. The host began to queue it at `queued`.
  void mark(Stream& stream, Clock::time_point queued, Listener listener);

 private:
  struct Mark {
    std::unique_ptr<Event> event;
    Clock::time_point queued;
    Listener listener;
  };

  void follow_marks();

  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<Mark> marks_;
  bool is_ending_ = false;
  std::thread follower_{[this] { follow_marks(); }};
};

}  // namespace tenon
