#include "core/observe/observer.hpp"

#include "core/engine/process.hpp"

namespace tenon {

void Observer::show(const StepEvent& event) {
  const std::scoped_lock lock(showing_);
  if (options_.on_step && sees(event.is_in_subgraph())) {
    options_.on_step(event);
  }
}

bool Observer::show(const Schedule& schedule, std::size_t segment, const Plan& plan) {
  const std::scoped_lock lock(showing_);
  return !options_.on_plan || options_.on_plan(schedule, segment, plan);
}

void Observer::add_pending() {
  const std::scoped_lock lock(counting_);
  ++pending_;
}

void Observer::remove_pending() {
  const std::scoped_lock lock(counting_);
  if (--pending_ == 0) {
    is_caught_up_.notify_all();
  }
}

std::unique_lock<WorkMutex> Observer::caught_up() {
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
  options_.on_step = nullptr;
  options_.on_plan = nullptr;
}

}  // namespace tenon
