// A thread's watch: the observers, scope and stop signals that cover the work that it starts. It travels with queued
// work, as a Go context or an OpenTelemetry context does.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/engine/engine.hpp"
#include "core/observe/observer.hpp"

namespace tenon {

using detail::StopSignal;

class detail::StopSignal {
 public:
  explicit StopSignal(std::optional<Clock::time_point> deadline = {}, std::function<bool()> should_stop = {})
      : deadline_(deadline), should_stop_(std::move(should_stop)) {}

  void raise() noexcept { is_raised_ = true; }
  bool is_raised() const noexcept { return is_raised_ || is_late_; }
  /// Throws if the work is to stop.
  void check();
  /// Drops the callback, which must not die on a worker.
  void close() { should_stop_ = nullptr; }

 private:
  std::atomic<bool> is_raised_ = false;
  std::atomic<bool> is_late_ = false;
  const std::optional<Clock::time_point> deadline_;
  const std::thread::id owner_ = std::this_thread::get_id();
  /// These two are the owner's alone.
  std::function<bool()> should_stop_;
  Clock::time_point last_asked_;
};

/// Immutable, so queued work keeps the one that held when it was called.
struct Watch final : Interruption {
  std::vector<std::shared_ptr<Observer>> observers;
  std::string scope;
  std::vector<std::shared_ptr<StopSignal>> signals;

  void check() const override;
  bool observes(bool is_in_subgraph) const;
  bool waits_for_devices() const;
  /// The most that any observer needs.
  ObservedValues values() const;
  /// Fills in the scope.
  void show(StepEvent& event) const;
  /// Returns whether the run is to go on.
  bool show(const Schedule& schedule, std::size_t segment, const Plan& plan) const;
};

/// Null if nothing watches this thread.
const std::shared_ptr<const Watch>& thread_watch();
void edit_thread_watch(const std::function<void(Watch&)>& edit);
/// Adds an observer to this thread's watch. When the result is dropped, on this thread, it is closed and removed.
[[nodiscard]] std::shared_ptr<Observer> observe(Observer::Options options);

/// A piece of queued work, which the observers of its watch wait for while this lives.
class Watched {
 public:
  explicit Watched(std::shared_ptr<const Watch> watch);
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched();

  const Watch* get() const { return watch_.get(); }

 private:
  std::shared_ptr<const Watch> watch_;
};

}  // namespace tenon
