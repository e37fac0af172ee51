// What a thread's Monitor, Profile, Scope and Cancellation objects ask of the work that it starts.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/engine/engine.hpp"
#include "tenon/monitor.hpp"

namespace tenon {

using detail::Observer;
using detail::StopSignal;

class Watched;

struct StepRecord {
  /// With operands only if some observer wants them.
  NodeEvent event;
  /// False for a copy or a conversion that the core inserted.
  bool is_node = true;
  std::chrono::duration<double> time{};
  std::size_t bytes = 0;
};

/// Thread-safe. It is shown one step at a time.
class detail::Observer {
 public:
  explicit Observer(bool wants_values) : wants_values_(wants_values) {}
  virtual ~Observer() = default;

  bool wants_values() const { return wants_values_; }
  void show(const StepRecord& record);
  /// Waits for the queued work that it covers, and holds further steps off while the lock lives.
  std::unique_lock<std::mutex> caught_up();
  /// After this it sees nothing.
  void close();

 private:
  friend Watched;

  virtual void see(const StepRecord& record) = 0;

  bool wants_values_;
  std::mutex showing_;
  bool is_closed_ = false;
  std::mutex counting_;
  std::condition_variable is_caught_up_;
  std::size_t pending_ = 0;
};

class detail::StopSignal {
 public:
  using Clock = std::chrono::steady_clock;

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
  bool wants_values() const;
  /// Fills in the scope.
  void show(StepRecord record) const;
};

/// Null if nothing watches this thread.
const std::shared_ptr<const Watch>& thread_watch();
void edit_thread_watch(const std::function<void(Watch&)>& edit);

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
