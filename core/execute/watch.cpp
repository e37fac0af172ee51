#include "core/execute/watch.hpp"

#include <algorithm>

#include "core/engine/process.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

constexpr std::chrono::milliseconds asking_interval{20};

thread_local std::shared_ptr<const Watch> current_watch;

/// What a callback calls is not watched, or it would be shown its own work.
class Unwatched {
 public:
  Unwatched() = default;
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
  ~Unwatched() { current_watch = std::move(kept_); }

 private:
  std::shared_ptr<const Watch> kept_ = std::exchange(current_watch, nullptr);
};

}  // namespace

void Observer::show(const StepRecord& record) {
  const std::scoped_lock lock(showing_);
  if (!is_closed_) {
    see(record);
  }
}

std::unique_lock<std::mutex> Observer::caught_up() {
  std::unique_lock counting(counting_);
  if (pending_ > 0) {
    counting.unlock();
    Process::wake_engines();
    counting.lock();
    is_caught_up_.wait(counting, [&] { return pending_ == 0; });
  }
  counting.unlock();
  return std::unique_lock(showing_);
}

void Observer::close() {
  const std::unique_lock lock = caught_up();
  is_closed_ = true;
}

void StopSignal::check() {
  const bool may_ask = std::this_thread::get_id() == owner_ && should_stop_;
  if (deadline_ || may_ask) {
    const Clock::time_point now = Clock::now();
    if (deadline_ && now >= *deadline_) {
      is_late_ = true;
    }
    if (may_ask && !is_raised() && now - last_asked_ >= asking_interval) {
      last_asked_ = now;
      const Unwatched unwatched;
      if (should_stop_()) {
        raise();
      }
    }
  }
  if (is_raised_) {
    failed("the run was cancelled");
  }
  if (is_late_) {
    failed("the run was stopped at its time limit");
  }
}

void Watch::check() const {
  for (const std::shared_ptr<StopSignal>& signal : signals) {
    signal->check();
  }
}

bool Watch::wants_values() const { return std::ranges::any_of(observers, &Observer::wants_values); }

void Watch::show(StepRecord record) const {
  record.event.scope = scope;
  const Unwatched unwatched;
  for (const std::shared_ptr<Observer>& observer : observers) {
    observer->show(record);
  }
}

const std::shared_ptr<const Watch>& thread_watch() { return current_watch; }

void edit_thread_watch(const std::function<void(Watch&)>& edit) {
  Watch edited = current_watch ? *current_watch : Watch();
  edit(edited);
  const bool is_empty = edited.observers.empty() && edited.scope.empty() && edited.signals.empty();
  current_watch = is_empty ? nullptr : std::make_shared<const Watch>(std::move(edited));
}

Watched::Watched(std::shared_ptr<const Watch> watch) : watch_(std::move(watch)) {
  for (const auto& observer : watch_ ? std::span(watch_->observers) : std::span<const std::shared_ptr<Observer>>()) {
    const std::scoped_lock lock(observer->counting_);
    ++observer->pending_;
  }
}

Watched::~Watched() {
  for (const auto& observer : watch_ ? std::span(watch_->observers) : std::span<const std::shared_ptr<Observer>>()) {
    const std::scoped_lock lock(observer->counting_);
    if (--observer->pending_ == 0) {
      observer->is_caught_up_.notify_all();
    }
  }
}

}  // namespace tenon
