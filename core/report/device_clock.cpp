#include "core/report/device_clock.hpp"

#include <algorithm>

namespace tenon {

DeviceClock::~DeviceClock() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  has_news_.notify_one();
  follower_.join();
}

void DeviceClock::mark(Stream& stream, Clock::time_point queued, Listener listener) {
  auto event = std::make_unique<Event>(stream.backend());
  stream.record(*event);
  {
    const std::scoped_lock lock(mutex_);
    marks_.push_back({std::move(event), queued, std::move(listener)});
  }
  has_news_.notify_one();
}

void DeviceClock::follow_marks() {
  Clock::time_point idle_since;
  for (;;) {
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [&] { return is_ending_ || !marks_.empty(); });
    if (marks_.empty()) {
      return;
    }
    const Mark next = std::move(marks_.front());
    marks_.pop_front();
    lock.unlock();
    try {
      next.event->wait();
      const Clock::time_point start = std::max(next.queued, std::exchange(idle_since, Clock::now()));
      next.listener(start, idle_since);
    } catch (const std::exception&) {
      continue;  // The run's own wait reports what the device failed at.
    }
  }
}

}  // namespace tenon
