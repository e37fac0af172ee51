#include "tenon/cancellation.hpp"

#include "core/engine/process.hpp"
#include "core/execute/runtime_state.hpp"
#include "core/execute/watch.hpp"

namespace tenon {
namespace {

template <typename... Arguments>
std::shared_ptr<StopSignal> watched_signal(Arguments... arguments) {
  auto signal = std::make_shared<StopSignal>(std::move(arguments)...);
  edit_thread_watch([&](Watch& watch) { watch.signals.push_back(signal); });
  return signal;
}

StopSignal::Clock::time_point deadline_after(StopSignal::Clock::duration limit) {
  const StopSignal::Clock::time_point now = StopSignal::Clock::now();
  return now + std::min(limit, StopSignal::Clock::time_point::max() - now);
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

void trim_memory(Context& context) {
  auto& state = RuntimeAccess::state(context);
  state.executors.clear();
  state.workspace.trim();
}

void trim_memory(const Program& program) {
  auto& state = RuntimeAccess::state(program);
  // Each is freed once its lock has been given up.
  std::vector<Context> idle;
  std::shared_ptr<ProgramRoutines> routines;
  {
    const BriefLock lock(&state);
    idle.swap(state.idle);
  }
  {
    const std::scoped_lock lock(Process::mutex_of(Process::Shared::dispatch));
    routines.swap(state.routines);
  }
  state.derived.clear();
  state.model->trim();
}

}  // namespace tenon
