#include "tenon/cancellation.hpp"

#include "core/observe/watch.hpp"

namespace tenon {
namespace {

template <typename... Arguments>
std::shared_ptr<StopSignal> watched_signal(Arguments... arguments) {
  auto signal = std::make_shared<StopSignal>(std::move(arguments)...);
  edit_thread_watch([&](Watch& watch) { watch.signals.push_back(signal); });
  return signal;
}

Clock::time_point deadline_after(Clock::duration limit) {
  const Clock::time_point now = Clock::now();
  return now + std::min(limit, Clock::time_point::max() - now);
}

}  // namespace

Cancellation::Cancellation() : signal_(watched_signal()) {}

Cancellation::Cancellation(std::chrono::steady_clock::duration time_limit)
    : signal_(watched_signal(deadline_after(time_limit))) {}

Cancellation::Cancellation(std::function<bool()> should_stop)
    : signal_(watched_signal(std::nullopt, std::move(should_stop))) {}

Cancellation::~Cancellation() {
  edit_thread_watch([&](Watch& watch) { std::erase(watch.signals, signal_); });
  signal_->close();
}

void Cancellation::cancel() const noexcept { signal_->raise(); }

bool Cancellation::is_cancelled() const noexcept { return signal_->is_raised(); }

}  // namespace tenon
