#include "core/observe/watch.hpp"

#include <algorithm>

#include "core/memory/storage.hpp"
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

bool Watch::observes(bool is_in_subgraph) const {
  return std::ranges::any_of(observers, [&](const auto& observer) { return observer->sees(is_in_subgraph); });
}

bool Watch::waits_for_devices() const { return std::ranges::any_of(observers, &Observer::waits_for_devices); }

ObservedValues Watch::values() const {
  ObservedValues most = ObservedValues::none;
  for (const std::shared_ptr<Observer>& observer : observers) {
    most = std::max(most, observer->values());
  }
  return most;
}

void Watch::show(StepEvent& event) const {
  event.scope = scope;
  const Unwatched unwatched;
  for (const std::shared_ptr<Observer>& observer : observers) {
    observer->show(event);
  }
}

bool Watch::show(const Schedule& schedule, std::size_t segment, const Plan& plan) const {
  return std::ranges::all_of(observers, [&](const auto& observer) { return observer->show(schedule, segment, plan); });
}

const std::shared_ptr<const Watch>& thread_watch() { return current_watch; }

void edit_thread_watch(const std::function<void(Watch&)>& edit) {
  // Destructors edit it too, and must not need memory for that unless queued work shares the watch.
  const bool is_shared = !current_watch || !is_sole(current_watch);
  const std::shared_ptr<Watch> edited = is_shared ? std::make_shared<Watch>(current_watch ? *current_watch : Watch())
                                                  : std::const_pointer_cast<Watch>(current_watch);
  edit(*edited);
  const bool is_empty = edited->observers.empty() && edited->scope.empty() && edited->signals.empty();
  current_watch = is_empty ? nullptr : edited;
}

std::shared_ptr<Observer> observe(Observer::Options options) {
  const auto observer = std::make_shared<Observer>(std::move(options));
  const auto stop = [observer](Observer* /*same*/) {
    edit_thread_watch([&](Watch& watch) { std::erase(watch.observers, observer); });
    observer->close();
  };
  edit_thread_watch([&](Watch& watch) { watch.observers.push_back(observer); });
  return {observer.get(), stop};
}

Watched::Watched(std::shared_ptr<const Watch> watch) : watch_(std::move(watch)) {
  if (watch_) {
    std::ranges::for_each(watch_->observers, &Observer::add_pending);
  }
}

Watched::~Watched() {
  if (watch_) {
    std::ranges::for_each(watch_->observers, &Observer::remove_pending);
  }
}

}  // namespace tenon
