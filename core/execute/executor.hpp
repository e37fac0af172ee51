// Runs a compiled model's graphs, segment by segment, for one Context.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/execute/bound_plan.hpp"
#include "core/execute/results.hpp"
#include "core/plan/planner.hpp"

namespace tenon {

/// One variant of a model, ready to plan. All Contexts share it.
struct Compiled {
  Variant variant;
  std::vector<ValueType> feed_types;
  std::vector<Condition> assumptions;
  SymbolTable symbols;
  std::unique_ptr<Schedule> main;
  std::size_t schedule_count = 0;
  mutable DeviceConstants device_constants;
};

/// What the `tenon` program can watch of the main graph. Each may be empty.
struct Watchers {
  std::function<void(std::size_t segment, const FinishedStep&)> step;
  /// Before a segment runs. If it returns false, the call ends there with no outputs.
  std::function<bool(std::size_t segment, const Plan&)> plan;
  std::function<void(std::size_t segment, const Node&, std::span<const Value> inputs, std::span<const Value> outputs,
                     std::chrono::steady_clock::time_point start)>
      core_operator;
};

class Executor {
 public:
  Executor(std::shared_ptr<const Compiled> compiled, Workspace& workspace);

  const Compiled& compiled() const { return *compiled_; }
  /// The caller binds the symbols of the main graph's inputs.
  std::span<std::int64_t> bindings() { return bindings_; }

  /// As Context::run, for inputs that have been matched. `stays_on_device` is by output.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& stays_on_device,
           const Watchers& watchers);
  /// For an eager call, on any workspace of the platform. Outputs are left as they were made: on any device unless
  /// they must go `to_host`, and perhaps sharing memory with inputs, constants and each other. A graph of one segment
  /// takes and gives private layouts. `donors` is empty, or has for each output no_index or the position of an input
  /// whose memory it may take.
  void run_lent(Workspace& workspace, std::span<const Value> inputs, std::span<Value> outputs,
                std::span<const std::size_t> donors, bool to_host);

 private:
  class CoreSegment;

  /// A Context's side of a segment.
  struct SegmentState {
    PlanKey key;
    BoundPlan bound;
    std::vector<Value> core_inputs;
    std::vector<Value> core_outputs;
  };

  /// A graph never runs inside itself, so each has one.
  struct Frame {
    Slots slots;
    /// By value: whether it is a result that has to end in host memory.
    std::vector<bool> to_host;
    std::vector<SegmentState> segments;
  };

  Frame& frame_of(const Schedule& schedule);
  const Value& value_of(const Schedule& schedule, Frame& frame, ValueId value) const;
  void move_to_host(Value& value) const;
  void enter(const Schedule& schedule, Frame& frame, std::span<const Value> inputs);
  bool run_segments(const Schedule& schedule, Frame& frame, const Watchers& watchers);
  void run_subgraph(const Schedule& schedule, std::span<Value> inputs, std::size_t kept_count,
                    std::span<Value> outputs);
  void find_plan(const Schedule& schedule, const Segment& segment, Frame& frame, SegmentState& state);
  void write_key(const Schedule& schedule, const Segment& segment, Frame& frame);
  void leave(const Schedule& schedule, Frame& frame) const;
  void abandon() noexcept;

  std::shared_ptr<const Compiled> compiled_;
  Workspace* workspace_;
  bool keeps_layouts_ = false;
  std::vector<std::int64_t> bindings_;
  PlanKey key_;
  ResultWriter results_;
  /// By the schedule's index.
  std::vector<Frame> frames_;
};

}  // namespace tenon
