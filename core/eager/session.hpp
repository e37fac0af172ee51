// The eager side of a runtime: its engine, its lanes and its caches. MXNet keeps these in its `Imperative` singleton.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "core/eager/device_lane.hpp"
#include "core/eager/dispatch_cache.hpp"
#include "core/eager/operator_names.hpp"
#include "core/eager/packed_weights.hpp"
#include "core/eager/shortcuts.hpp"
#include "core/observe/watch.hpp"
#include "tenon/array.hpp"
#include "tenon/program.hpp"

namespace tenon {

using detail::Session;

class SparseState;

/// A task that an eager call makes.
class EagerTask : public Task {
 public:
  explicit EagerTask(std::shared_ptr<const Watch> watch = thread_watch()) : watched_(std::move(watch)) {}

  void run() final;
  bool is_cancelled() const final;

  /// `cell` may be null.
  void use(const CellPtr& cell, Access access);

 protected:
  const Watch* watch() const { return watched_.get(); }
  /// Whether its caller waits for it to have ended, on its device too.
  bool is_synchronous() const { return is_synchronous_; }

 private:
  friend Session;

  virtual void perform() = 0;

  Watched watched_;
  bool is_synchronous_ = false;
  bool uses_shared_memory_ = false;
};

/// Arrays, Devices and the Runtime keep it alive. Its tasks do not, so it waits for them when it ends.
class detail::Session {
 public:
  explicit Session(std::shared_ptr<const Platform> platform);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// These make it if there is none.
  static std::shared_ptr<Session> of(const Runtime& runtime);
  static std::shared_ptr<Session> of(const std::shared_ptr<const Platform>& platform);

  const std::shared_ptr<const Platform>& platform() const { return platform_; }
  Place default_place() const { return default_place_; }
  const OperatorNames& operator_names() const { return operator_names_; }
  DispatchCache& dispatches() { return dispatches_; }
  PackedCalls& packed_calls() { return packed_calls_; }
  Shortcuts& shortcuts() { return shortcuts_; }
  SparseState& sparse() { return *sparse_; }

  Engine& engine() { return engine_; }
  HostLane& host() { return host_; }
  DeviceLane& device(const Backend& backend);
  Lane& lane(Place place) { return place != nullptr ? static_cast<Lane&>(device(*place)) : host_; }

  /// Queues a task for a place's lane. One that is light runs on this thread if it can start at once.
  void submit(std::unique_ptr<EagerTask> task, Place place, bool is_light);
  /// Runs `body` on this thread once the cell's turn has come, and throws the failure of either.
  void visit(Cell& cell, Access access, const std::function<void()>& body);
  /// Runs `body` on this thread, where a fork waits for it.
  void shielded(const std::function<void()>& body);

  /// Waits for every task and device.
  void finish(const Interruption* interruption);
  void trim();

  void seed(std::uint64_t number);
  void seed(std::uint64_t number, Place place);

 private:
  void finish_devices();
  void log_unreported();

  std::shared_ptr<const Platform> platform_;
  Place default_place_;
  OperatorNames operator_names_;
  std::shared_ptr<SparseState> sparse_;
  Engine engine_;
  HostLane host_;
  std::vector<std::unique_ptr<DeviceLane>> devices_;
  DispatchCache dispatches_;
  PackedCalls packed_calls_;
  Shortcuts shortcuts_;
};

/// How many calls of this thread are merged into one bulk, and how many the open one has.
struct Bulking {
  std::size_t size = 1;
  std::size_t held_back = 0;
};
Bulking& thread_bulking();

/// Throws if this thread's calls have been cancelled, or are past their deadline.
void throw_if_cancelled();
/// Whether the watch, which may be null, has already been found to be so.
bool is_cancelled(const Watch* watch);

}  // namespace tenon
