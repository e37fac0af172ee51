// A lane is where the tasks of one place run, the host or one device: an engine queue with an allocator, and on a
// device one stream. It corresponds to a device's worker in MXNet's `ThreadedEnginePerDevice`.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "core/eager/buffer_pool.hpp"
#include "core/eager/cell.hpp"
#include "core/engine/engine.hpp"

namespace tenon {

/// Work on this much memory takes about as long as a worker takes to wake, so the caller does less than that itself.
inline constexpr std::size_t most_light_bytes = std::size_t{64} << 10U;

/// What a lane needs to know of a task, in order to trace a fault that the device reports later to the arrays it
/// spoils.
struct LaneTask {
  /// As in "Add", for a fault that the device reports later.
  std::string_view label;
  /// The task's uses cover these. Either may hold nulls.
  std::span<const CellPtr> reads;
  std::span<const CellPtr> writes;
  /// What must live until the device has done the work.
  std::shared_ptr<const void> keeps;
  const Watch* watch = nullptr;
  /// Whether to wait for the device, so that a fault is this task's own.
  bool waits = false;
  /// Whether its operands' elements can make it fail, as a bad index or label does.
  bool may_reject_data = false;
};

class Lane : public Allocator {
 public:
  using Work = std::function<void(Workspace&)>;

  explicit Lane(Queue& queue) : queue_(queue) {}

  Queue& queue() const { return queue_; }
  /// Whether `run` would start at once, as far as can be told.
  virtual bool is_free() const { return true; }

  /// These are for inside a task.
  virtual void run(const LaneTask& task, const Work& work) = 0;
  /// Waits for the device. A fault goes to the arrays that it concerns, and to the engine's unreported ones.
  virtual void finish() {}
  virtual void trim() = 0;

  /// The stream of random numbers that its next random call gets.
  std::atomic<std::uint64_t> draws = 0;

 private:
  Queue& queue_;
};

/// Several tasks run at once, each with a workspace of its own.
class HostLane final : public Lane {
 public:
  HostLane(const std::shared_ptr<const Platform>& platform, Engine& engine);

  Place device() const override { return nullptr; }
  std::shared_ptr<Storage> allocate(Place place, std::size_t bytes) override;
  void run(const LaneTask& task, const Work& work) override;
  void trim() override;

 private:
  std::shared_ptr<const Platform> platform_;
  BufferPool pool_;
  std::mutex idle_mutex_;
  std::list<Workspace> idle_;
};

}  // namespace tenon
