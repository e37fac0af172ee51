// Runs a compiled model's graphs, segment by segment, for one Context.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/execute/carried_state.hpp"
#include "core/execute/plan_finder.hpp"
#include "core/execute/results.hpp"

namespace tenon {

/// One variant of a model, ready to plan. All Contexts share it.
struct Compiled {
  /// Set if it is pruned to chosen outputs, and shares the kernels of this one.
  std::shared_ptr<const Compiled> whole;
  Variant variant;
  std::vector<ValueType> feed_types;
  /// By input, whether no chosen output needs it; empty if all outputs are chosen.
  std::vector<bool> is_ignored;
  std::vector<Condition> assumptions;
  SymbolTable symbols;
  std::unique_ptr<Schedule> main;
  std::size_t schedule_count = 0;
  std::shared_ptr<DeviceConstants> device_constants = std::make_shared<DeviceConstants>();
};

/// For a caller that keeps its tensors on devices from run to run, and so takes the results as kernels leave them.
struct RawRunOptions {
  bool results_to_host = false;
  /// Buffer donation, as in XLA: for each output, the position of an input whose memory it may take, or no_index.
  /// It may be empty.
  std::span<const std::size_t> donated_inputs;
};

inline void bind_symbols(const GraphValue& value, const Value& actual, std::span<std::int64_t> bindings) {
  if (actual.is_tensor()) {
    bind_symbols(value, actual.tensor().shape(), bindings);
  }
}

/// Whether the last holder of the value may change it in place, so that the others have to let go.
inline bool is_editable(const Value& value) { return value.is_sequence() || is_leased(value); }

class Executor {
 public:
  /// `carried` is the state that `run` hands over and stages, if there is any.
  Executor(std::shared_ptr<const Compiled> compiled, Workspace& workspace, CarriedState* carried = nullptr);

  const Compiled& compiled() const { return *compiled_; }
  /// The caller binds the symbols of the main graph's inputs.
  std::span<std::int64_t> bindings() { return bindings_; }

  /// As Context::run, for inputs that have been matched. `stays_on_device` is by output.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& stays_on_device);
  /// Runs on any workspace of the platform. The outputs may share memory with inputs, constants and each other. Only a
  /// graph of one segment takes and gives private layouts, and uses donated inputs.
  void run_raw(Workspace& workspace, std::span<const Value> inputs, std::span<Value> outputs,
               const RawRunOptions& options);

 private:
  class CoreSegment;

  /// A Context's side of a segment.
  struct SegmentState {
    PlanFinder plans;
    std::vector<Value> core_inputs;
    std::vector<Value> core_outputs;
  };

  /// A graph never runs inside itself, so each has one.
  struct Frame {
    Slots slots;
    /// By value: whether it is a result that has to end in host memory.
    std::vector<bool> to_host;
    /// By value: whether it is carried state, coming in or on its way out.
    std::vector<bool> is_state;
    std::vector<SegmentState> segments;
  };

  Frame& frame_of(const Schedule& schedule);
  void trace_state(const Schedule& schedule);
  const Value& value_of(const Schedule& schedule, Frame& frame, ValueId value) const;
  void move_to_host(Value& value) const;
  void enter(const Schedule& schedule, Frame& frame, std::span<const Value> inputs);
  /// Returns false if an observer has ended the run.
  bool run_segments(const Schedule& schedule, Frame& frame);
  void run_core_segment(const Schedule& schedule, Frame& frame, std::size_t position);
  void run_subgraph(const Schedule& schedule, std::span<Value> inputs, std::size_t kept_count, std::span<Value> outputs,
                    const std::vector<bool>& to_host);
  void leave(const Schedule& schedule, Frame& frame) const;
  void abandon() noexcept;

  std::shared_ptr<const Compiled> compiled_;
  Workspace* workspace_;
  CarriedState* carried_;
  bool allows_private_layouts_ = false;
  std::vector<std::int64_t> bindings_;
  ResultWriter results_;
  /// By the schedule's index.
  std::vector<Frame> frames_;
};

}  // namespace tenon
