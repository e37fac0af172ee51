// Takes an operator that the core computes from a frame's values, and puts its results there.
#include <algorithm>

#include "core/execute/core_call.hpp"
#include "core/execute/executor.hpp"
#include "core/execute/step_events.hpp"
#include "core/execute/transfers.hpp"

namespace tenon {

/// One run of an operator that the core computes.
class Executor::CoreSegment final : public CoreCall {
 public:
  CoreSegment(Executor& executor, const Schedule& schedule, Frame& frame, std::size_t position)
      : executor_(executor),
        schedule_(schedule),
        frame_(frame),
        position_(position),
        segment_(schedule.segments()[position]),
        state_(frame.segments[position]) {}

  void run() {
    Workspace& workspace = this->workspace();
    is_observed_ = is_observed(workspace, !schedule_.is_main());
    const Clock::time_point start = is_observed_ ? Clock::now() : Clock::time_point();
    enforce(schedule_.checks_before(segment_.begin), bindings());
    gather_inputs();
    state_.core_outputs.resize(node().outputs.size());
    try {
      if (node().definition->execution == Execution::view) {
        outputs()[0] = inputs()[0];
      } else {
        run_core_operator(*this);
      }
    } catch (const Error& fault) {
      throw located(heading(graph(), node()), fault);
    }
    if (is_observed_) {
      show_core_operator(schedule_, position_, inputs(), outputs(), start, workspace);
    }
    for (std::size_t output = 0; output < node().outputs.size(); ++output) {
      if (const ValueId value = node().outputs[output]; value != no_value && !graph().type(value).constant) {
        bind_symbols(graph().values[value], outputs()[output], executor_.bindings_);
        Value& result = outputs()[output];
        if (frame_.to_host[value]) {
          executor_.move_to_host(result);
        }
        // The result may be one of the inputs, and a kernel that writes to either must not change the other.
        if (schedule_.has_mutation() && result.is_tensor() && result.tensor().dtype() != DType::string) {
          result = copy_beside(result.tensor(), workspace);
        }
        std::swap(frame_.slots.values[value], result);
      }
    }
    std::ranges::for_each(state_.core_inputs, TensorAccess::clear);
    std::ranges::for_each(state_.core_outputs, TensorAccess::clear);
  }

  const Node& node() const override { return schedule_.operation(segment_.begin).node(); }
  const Graph& graph() const override { return schedule_.graph(); }
  std::span<const Value> inputs() const override { return state_.core_inputs; }
  std::span<Value> outputs() override { return state_.core_outputs; }
  Bindings bindings() const override { return executor_.bindings_; }
  Workspace& workspace() override { return *executor_.workspace_; }

  bool is_wanted_on_host(std::size_t output) const override {
    return node().outputs[output] != no_value && frame_.to_host[node().outputs[output]];
  }

  Value take_input(std::size_t position) override {
    Value& input = state_.core_inputs[position];
    // An observer is shown the inputs afterwards, though of a captured one only the type.
    if (is_observed_ && is_leased(input)) {
      return std::exchange(input, TensorAccess::over(input.tensor().dtype(), input.tensor().shape(),
                                                     TensorAccess::storage(input.tensor())->leased));
    }
    return is_editable(input) && !is_observed_ ? std::exchange(input, {}) : input;
  }

  void run_subgraph(std::size_t subgraph, std::span<Value> arguments, std::size_t kept_count, std::span<Value> results,
                    const std::vector<bool>& to_host) override {
    if (const std::optional<Error>& fault = node().subgraphs[subgraph].fault) {
      throw Error(*fault);
    }
    executor_.run_subgraph(*segment_.subgraphs[subgraph], arguments, kept_count, results, to_host);
  }

  Tensor allocate(DType dtype, std::span<const std::int64_t> shape) override {
    Value value;
    TensorAccess::assign(value, dtype, shape,
                         executor_.workspace_->take(nullptr, byte_size(dtype, checked_count(shape))));
    return value.tensor();
  }

 private:
  void gather_inputs() {
    const std::vector<ValueId>& values = node().inputs;
    state_.core_inputs.resize(values.size());
    for (std::size_t input = 0; input < values.size(); ++input) {
      const bool is_captured = input >= values.size() - node().captured_count;
      if (values[input] == no_value || (is_captured && graph().type(values[input]).constant)) {
        continue;
      }
      // A tensor that is only passed on can stay on its device.
      if (Value& slot = frame_.slots.values[values[input]]; !is_captured && !takes_device_input(node(), input)) {
        executor_.move_to_host(slot);
      } else if (!is_captured && is_leased(slot)) {
        slot = copy_beside(slot.tensor(), workspace());
      }
      state_.core_inputs[input] = executor_.value_of(schedule_, frame_, values[input]);
    }
    // A sequence or a lease that no later node reads is now held by this one alone.
    for (const ValueId value : segment_.released) {
      if (is_editable(frame_.slots.values[value])) {
        TensorAccess::clear(frame_.slots.values[value]);
      }
    }
  }

  Executor& executor_;
  const Schedule& schedule_;
  Frame& frame_;
  std::size_t position_;
  const Segment& segment_;
  SegmentState& state_;
  bool is_observed_ = false;
};

void Executor::run_core_segment(const Schedule& schedule, Frame& frame, std::size_t position) {
  CoreSegment(*this, schedule, frame, position).run();
}

}  // namespace tenon
