#include "core/execute/executor.hpp"

#include <algorithm>
#include <cstring>

#include "core/execute/core_call.hpp"
#include "core/execute/step_events.hpp"
#include "core/execute/transfers.hpp"
#include "core/graph/limit_checks.hpp"

namespace tenon {
namespace {

const Storage& storage_of(const Value& value) { return *TensorAccess::storage(value.tensor()); }

void bind_symbols(const GraphValue& value, const Value& actual, std::span<std::int64_t> bindings) {
  if (actual.is_tensor()) {
    bind_symbols(value, actual.tensor().shape(), bindings);
  }
}

void canonicalize_bools(Value& value) {
  const std::span<const Tensor> tensors = tensors_in(value);
  if (tensors.empty() || tensors.front().dtype() != DType::boolean) {
    return;
  }
  if (value.is_sequence()) {
    std::vector<Tensor>& elements = TensorAccess::own_sequence(value);
    std::ranges::transform(elements, elements.begin(), canonical_bools);
  } else if (!has_canonical_bools(value.tensor())) {
    value = canonical_bools(value.tensor());
  }
}

/// Some ranks are told only by actual sizes, and so were not checked at load.
void check_ranks(const Plan& plan, const Graph& graph, const Limits& limits) {
  for (const PlannedTensor& tensor : plan.tensors) {
    if (tensor.value == no_value) {
      continue;
    }
    try {
      check_rank(tensor.shape.size(), limits);
    } catch (const Error& fault) {
      throw located(fmt::format("value \"{}\"", graph.values[tensor.value].name), fault);
    }
  }
}

}  // namespace

/// One run of an operator that the core computes.
class Executor::CoreSegment final : public CoreCall {
 public:
  CoreSegment(Executor& executor, const Schedule& schedule, const Segment& segment, SegmentState& state)
      : executor_(executor), schedule_(schedule), segment_(segment), state_(state) {}

  void run(Frame& frame, std::size_t position) {
    Workspace& workspace = *executor_.workspace_;
    is_observed_ = is_observed(workspace, !schedule_.is_main());
    const Clock::time_point start = is_observed_ ? Clock::now() : Clock::time_point();
    enforce(schedule_.checks_before(segment_.begin), bindings());
    gather_inputs(frame);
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
      show_core_operator(schedule_, position, inputs(), outputs(), start, workspace);
    }
    for (std::size_t output = 0; output < node().outputs.size(); ++output) {
      if (const ValueId value = node().outputs[output]; value != no_value && !graph().type(value).constant) {
        bind_symbols(graph().values[value], outputs()[output], executor_.bindings_);
        // The result may be one of the inputs, and a kernel that writes to either must not change the other.
        if (Value& result = outputs()[output];
            schedule_.has_mutation() && result.is_tensor() && result.tensor().dtype() != DType::string) {
          result = workspace.clone(result.tensor());
        }
        std::swap(frame.slots.values[value], outputs()[output]);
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

  Value take_input(std::size_t position) override {
    Value& input = state_.core_inputs[position];
    // An observer is shown the inputs afterwards.
    return input.is_sequence() && !is_observed_ ? std::exchange(input, {}) : input;
  }

  void run_subgraph(std::size_t subgraph, std::span<Value> arguments, std::size_t kept_count,
                    std::span<Value> results) override {
    if (const std::optional<Error>& fault = node().subgraphs[subgraph].fault) {
      throw Error(*fault);
    }
    executor_.run_subgraph(*segment_.subgraphs[subgraph], arguments, kept_count, results);
  }

  Tensor allocate(DType dtype, std::span<const std::int64_t> shape) override {
    Value value;
    TensorAccess::assign(value, dtype, shape,
                         executor_.workspace_->take(nullptr, byte_size(dtype, checked_count(shape))));
    return value.tensor();
  }

  TextPool& text() override { return executor_.workspace_->text(); }

 private:
  void gather_inputs(Frame& frame) {
    const std::vector<ValueId>& values = node().inputs;
    state_.core_inputs.resize(values.size());
    for (std::size_t input = 0; input < values.size(); ++input) {
      const bool is_captured = input >= values.size() - node().captured_count;
      if (values[input] == no_value || (is_captured && graph().type(values[input]).constant)) {
        continue;
      }
      // A captured tensor is only passed on, so it can stay on its device.
      if (!is_captured) {
        executor_.move_to_host(frame.slots.values[values[input]]);
      }
      state_.core_inputs[input] = executor_.value_of(schedule_, frame, values[input]);
    }
    // A sequence that no later node reads is now held by this one alone.
    for (const ValueId value : segment_.released) {
      if (frame.slots.values[value].is_sequence()) {
        TensorAccess::clear(frame.slots.values[value]);
      }
    }
  }

  Executor& executor_;
  const Schedule& schedule_;
  const Segment& segment_;
  SegmentState& state_;
  bool is_observed_ = false;
};

Executor::Executor(std::shared_ptr<const Compiled> compiled, Workspace& workspace)
    : compiled_(std::move(compiled)),
      workspace_(&workspace),
      bindings_(compiled_->symbols.count, -1),
      frames_(compiled_->schedule_count) {}

Executor::Frame& Executor::frame_of(const Schedule& schedule) {
  Frame& frame = frames_[schedule.index()];
  if (frame.segments.empty()) {
    frame.slots.values.resize(schedule.graph().values.size());
    frame.slots.destinations.resize(schedule.graph().values.size());
    frame.slots.donors.resize(schedule.graph().values.size(), no_value);
    frame.to_host = schedule.graph_context().is_result;
    frame.segments.resize(schedule.segments().size());
  }
  return frame;
}

const Value& Executor::value_of(const Schedule& schedule, Frame& frame, ValueId value) const {
  Value& slot = frame.slots.values[value];
  if (const ConstantPtr& constant = schedule.graph().type(value).constant; constant && slot.is_nothing()) {
    slot = TensorAccess::of(constant);
  }
  return slot;
}

void Executor::move_to_host(Value& value) const {
  if (value.is_tensor() && storage_of(value).place != nullptr) {
    value = dense_host_copy(value, *workspace_);
  }
}

void Executor::enter(const Schedule& schedule, Frame& frame, std::span<const Value> inputs) {
  const Graph& graph = schedule.graph();
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (const ValueId input = graph.inputs[position]; !graph.type(input).constant) {
      Value& slot = frame.slots.values[input];
      slot = inputs[position];
      if (slot.is_tensor() && !workspace_->can_reach(storage_of(slot))) {
        move_to_host(slot);
      }
    }
  }
}

void Executor::leave(const Schedule& schedule, Frame& frame) const {
  const Graph& graph = schedule.graph();
  for (const std::vector<ValueId>* values : {&graph.inputs, &graph.outputs}) {
    for (const ValueId value : *values) {
      frame.slots.destinations[value] = nullptr;
      if (!graph.type(value).constant) {
        TensorAccess::clear(frame.slots.values[value]);
      }
    }
  }
}

void Executor::abandon() noexcept {
  workspace_->drain();
  for (Frame& frame : frames_) {
    std::ranges::for_each(frame.slots.values, TensorAccess::clear);
    std::ranges::fill(frame.slots.destinations, nullptr);
    for (SegmentState& state : frame.segments) {
      state.core_inputs.clear();
      state.core_outputs.clear();
    }
  }
}

void Executor::run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& stays_on_device) {
  const Schedule& schedule = *compiled_->main;
  const Graph& graph = schedule.graph();
  Frame& frame = frame_of(schedule);
  results_.check_destinations(graph, inputs, outputs);
  try {
    workspace_->text().clear();
    enter(schedule, frame, inputs);
    for (const ValueId input : graph.inputs) {
      canonicalize_bools(frame.slots.values[input]);
    }
    for (std::size_t position = outputs.size(); position-- > 0;) {
      const ValueId output = graph.outputs[position];
      frame.to_host[output] = !stays_on_device[position];
      const bool is_writable = outputs[position].is_tensor() && outputs[position].tensor().dtype() != DType::string;
      frame.slots.destinations[output] = is_writable ? &outputs[position].tensor() : frame.slots.destinations[output];
    }
    if (!run_segments(schedule, frame)) {
      abandon();
      return;
    }
    for (const ValueId output : graph.outputs) {
      value_of(schedule, frame, output);
    }
    results_.deliver(graph, frame.slots.values, inputs, outputs, stays_on_device, *workspace_);
    leave(schedule, frame);
  } catch (...) {
    abandon();
    throw;
  }
}

void Executor::run_raw(Workspace& workspace, std::span<const Value> inputs, std::span<Value> outputs,
                       const RawRunOptions& options) {
  const Schedule& schedule = *compiled_->main;
  const Graph& graph = schedule.graph();
  Frame& frame = frame_of(schedule);
  const std::span<const std::size_t> donors = options.donated_inputs;
  workspace_ = &workspace;
  allows_private_layouts_ = schedule.segments().size() == 1;
  try {
    workspace.text().clear();
    enter(schedule, frame, inputs);
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      const bool has_donor = allows_private_layouts_ && !donors.empty() && donors[position] != no_index;
      frame.to_host[graph.outputs[position]] = options.results_to_host;
      frame.slots.donors[graph.outputs[position]] = has_donor ? graph.inputs[donors[position]] : no_value;
    }
    run_segments(schedule, frame);
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      outputs[position] = value_of(schedule, frame, graph.outputs[position]);
    }
    leave(schedule, frame);
  } catch (...) {
    abandon();
    throw;
  }
}

void Executor::run_subgraph(const Schedule& schedule, std::span<Value> inputs, std::size_t kept_count,
                            std::span<Value> outputs) {
  const Graph& graph = schedule.graph();
  Frame& frame = frame_of(schedule);
  enter(schedule, frame, inputs);
  for (Value& input : inputs.first(inputs.size() - kept_count)) {
    if (input.is_sequence()) {
      TensorAccess::clear(input);
    }
  }
  for (const ValueId input : graph.inputs) {
    bind_symbols(graph.values[input], frame.slots.values[input], bindings_);
  }
  run_segments(schedule, frame);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    outputs[position] = value_of(schedule, frame, graph.outputs[position]);
    move_to_host(outputs[position]);
  }
  leave(schedule, frame);
}

bool Executor::run_segments(const Schedule& schedule, Frame& frame) {
  const Graph& graph = schedule.graph();
  for (std::size_t position = 0; position < frame.segments.size(); ++position) {
    const Segment& segment = schedule.segments()[position];
    SegmentState& state = frame.segments[position];
    const Watch* watch = workspace_->watch();
    if (watch != nullptr) {
      watch->check();
    }
    if (segment.is_core) {
      CoreSegment(*this, schedule, segment, state).run(frame, position);
    } else {
      find_plan(schedule, segment, frame, state);
      const Plan& plan = *state.bound.plan();
      if (watch != nullptr && schedule.is_main() && !watch->show(schedule, position, plan)) {
        return false;
      }
      state.bound.run(schedule, position, *workspace_, compiled_->device_constants, frame.slots);
      for (const auto& [symbol, number] : plan.settled) {
        bindings_[symbol] = number;
      }
      for (const ValueId value : segment.outgoing) {
        bind_symbols(graph.values[value], frame.slots.values[value], bindings_);
      }
    }
    for (const ValueId value : segment.released) {
      TensorAccess::clear(frame.slots.values[value]);
    }
  }
  return true;
}

void Executor::write_key(const Schedule& schedule, const Segment& segment, Frame& frame) {
  key_.assign(1, allows_private_layouts_ ? 1 : 0);
  for (const ValueId value : segment.read_by_rules) {
    Value& slot = frame.slots.values[value];
    if (storage_of(slot).place != nullptr || storage_of(slot).layout != nullptr) {
      slot = dense_host_copy(slot, *workspace_);
    }
    const Tensor& tensor = slot.tensor();
    const std::size_t start = key_.size() + 1;
    key_.push_back(tensor.count());
    key_.resize(start + (tensor.byte_size() + sizeof key_[0] - 1) / sizeof key_[0]);
    std::memcpy(key_.data() + start, tensor.data(), tensor.byte_size());
  }
  for (const ValueId value : segment.incoming) {
    Value& slot = frame.slots.values[value];
    // Control flow can pass a constant off as any value.
    if (schedule.is_mutated(value) && storage_of(slot).is_constant) {
      slot = slot.tensor().clone();
    }
    const Integers& shape = slot.tensor().shape();
    key_.push_back(reinterpret_cast<std::intptr_t>(storage_of(slot).place));
    key_.push_back(reinterpret_cast<std::intptr_t>(storage_of(slot).layout));
    key_.push_back(static_cast<std::int64_t>(shape.size()));
    key_.insert(key_.end(), shape.begin(), shape.end());
  }
  for (const std::uint32_t symbol : segment.symbols) {
    key_.push_back(bindings_[symbol]);
  }
  for (const ValueId value : segment.outgoing) {
    key_.push_back(frame.to_host[value] ? 1 : 0);
  }
}

void Executor::find_plan(const Schedule& schedule, const Segment& segment, Frame& frame, SegmentState& state) {
  write_key(schedule, segment, frame);
  if (state.bound.plan() != nullptr && state.key == key_) {
    return;
  }
  const auto build = [&] {
    PlanRequest request{.allows_private_layouts = allows_private_layouts_};
    for (const ValueId value : segment.incoming) {
      const Tensor& tensor = frame.slots.values[value].tensor();
      const bool is_read = std::ranges::binary_search(segment.read_by_rules, value);
      const Storage& storage = *TensorAccess::storage(tensor);
      request.arrivals.push_back({tensor.shape(), storage.place,
                                  is_read ? Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data()) : nullptr,
                                  storage.layout, storage.layout != nullptr ? storage.layout_owner : nullptr});
    }
    for (const ValueId value : segment.outgoing) {
      request.to_host.push_back(frame.to_host[value]);
    }
    Plan built = plan_segment(schedule, segment, request, bindings_);
    check_ranks(built, schedule.graph(), workspace_->platform().config.limits);
    return std::make_shared<const Plan>(std::move(built));
  };
  std::shared_ptr<const Plan> plan = segment.plans.obtain(key_, build);
  state.key = key_;
  state.bound.bind(std::move(plan), *workspace_);
}

}  // namespace tenon
