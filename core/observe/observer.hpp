// The one way to see the steps of a run. Monitors, profiles, plan reports and the plugin checker are all observers.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <utility>

#include "core/os/clock.hpp"
#include "core/os/fork_locks.hpp"
#include "core/plan/schedule.hpp"
#include "tenon/monitor.hpp"

namespace tenon {

using detail::Observer;
class Stream;

/// A step that has just run. Its base is the part that the public API shows, in which the inputs and outputs are there
/// only if an observer asks for them.
struct StepEvent : NodeEvent {
  /// A copy or a layout conversion that the core inserted, and so none of the model's nodes.
  bool is_transfer = false;
  Clock::time_point start;
  Clock::time_point end;
  /// Of its outputs and scratch memory.
  std::size_t bytes = 0;

  /// Where it lies. There is no schedule if a whole graph is shown as one step.
  const Schedule* schedule = nullptr;
  std::size_t segment = 0;
  const Node* node = nullptr;
  /// Set for a step of a plan.
  const Plan* plan = nullptr;
  const Step* step = nullptr;
  const tenon_call* call = nullptr;
  /// Set for a step on a device.
  Stream* stream = nullptr;
  /// Set instead for an operator that the core runs: its operands themselves.
  std::span<const Value> core_inputs;
  std::span<const Value> core_outputs;

  bool is_in_subgraph() const { return schedule != nullptr && !schedule->is_main(); }
  /// Whether it is an If, a Loop or the like, whose time belongs to steps that have been shown already.
  bool has_subgraphs() const { return node != nullptr && !node->subgraphs.empty(); }
  /// Which of the graph's values an output is; no_value if it is omitted.
  ValueId output_value(std::size_t output) const {
    return node != nullptr ? node->output(output) : plan->tensors[plan->outputs(*step)[output]].value;
  }
};

/// Which operands an observer needs copies of.
enum class ObservedValues : std::uint8_t { none, outputs, all };

/// Thread-safe. It is shown one step at a time.
class detail::Observer {
 public:
  struct Options {
    /// What it throws fails the run.
    std::function<void(const StepEvent&)> on_step;
    ObservedValues values = ObservedValues::none;
    bool sees_subgraphs = true;
    /// Otherwise a device's step is shown once it is queued, and the plan's own waits are shown as steps.
    bool waits_for_devices = true;
    /// Before each planned segment of the main graph. If it returns false, the run ends there with no outputs.
    std::function<bool(const Schedule&, std::size_t segment, const Plan&)> on_plan;
  };

  explicit Observer(Options options) : options_(std::move(options)) {}

  bool sees(bool is_in_subgraph) const { return options_.sees_subgraphs || !is_in_subgraph; }
  bool waits_for_devices() const { return options_.waits_for_devices; }
  ObservedValues values() const { return options_.values; }
  void show(const StepEvent& event);
  bool show(const Schedule& schedule, std::size_t segment, const Plan& plan);

  /// These bracket a piece of queued work that it will be shown.
  void add_pending();
  void remove_pending();
  /// Waits for that work, and holds further steps off while the lock lives.
  std::unique_lock<WorkMutex> caught_up();
  /// Catches up and drops the callbacks, so that what they hold does not die on a worker.
  void close();

 private:
  Options options_;
  WorkMutex showing_;
  std::mutex counting_;
  std::condition_variable is_caught_up_;
  std::size_t pending_ = 0;
};

}  // namespace tenon
