#include "core/execute/executor.hpp"

#include <algorithm>

#include "core/execute/transfers.hpp"
#include "core/loader/host.hpp"
#include "core/memory/app_streams.hpp"

namespace tenon {
namespace {

const Storage& storage_of(const Value& value) { return *TensorAccess::storage(value.tensor()); }

void canonicalize_bools(Value& value) {
  const std::span<const Tensor> tensors = tensors_in(value);
  // A lease is a kernel's result, so it is canonical already, and it may have gaps.
  if (tensors.empty() || tensors.front().dtype() != DType::boolean || is_leased(value)) {
    return;
  }
  if (value.is_sequence()) {
    std::vector<Tensor>& elements = TensorAccess::own_sequence(value);
    std::ranges::transform(elements, elements.begin(), canonical_bools);
  } else if (!has_canonical_bools(value.tensor())) {
    value = canonical_bools(value.tensor());
  }
}

/// Has the run wait for what the app may have queued on these tensors of the caller's.
void follow_app(std::span<const Value> values, Workspace& workspace) {
  Place last = nullptr;
  for (const Value& value : values) {
    const Storage* storage = value.is_tensor() ? &storage_of(value) : nullptr;
    if (storage != nullptr && storage->place != nullptr && storage->place != last && workspace.can_reach(*storage) &&
        (storage->is_borrowed() || lent_stream(*storage->place) != nullptr)) {
      last = storage->place;
      workspace.stream(*last).follow_app();
    }
  }
}

}  // namespace

Executor::Executor(std::shared_ptr<const Compiled> compiled, Workspace& workspace, CarriedState* carried)
    : compiled_(std::move(compiled)),
      workspace_(&workspace),
      carried_(carried),
      bindings_(compiled_->symbols.count, -1),
      frames_(compiled_->schedule_count) {
  const Schedule& schedule = *compiled_->main;
  if (carried == nullptr || schedule.has_mutation()) {
    return;
  }
  Frame& frame = frame_of(schedule);
  for (const auto [output, input] : carried->pairs()) {
    frame.is_state[schedule.graph().outputs[output]] = true;
    frame.is_state[schedule.graph().inputs[input]] = true;
  }
  trace_state(schedule);
}

/// Follows state back through Identity and into the branches of If, where kernels may then append to it.
void Executor::trace_state(const Schedule& schedule) {
  std::vector<bool>& is_state = frame_of(schedule).is_state;
  const auto holds_state = [&](ValueId value) { return value != no_value && is_state[value]; };
  for (std::size_t position = schedule.operation_count(); position-- > 0;) {
    if (const Node& node = schedule.operation(position).node(); node.is("Identity") && holds_state(node.output())) {
      is_state[node.input(0)] = true;
    }
  }
  for (const Segment& segment : schedule.segments()) {
    for (const std::shared_ptr<const Schedule>& branch : segment.subgraphs) {
      const Node& node = schedule.operation(segment.begin).node();
      if (!branch || !node.is("If") || branch->has_mutation()) {
        continue;
      }
      Frame& inner = frame_of(*branch);
      const Graph& graph = branch->graph();
      for (std::size_t input = 0; input < node.captured_count; ++input) {
        inner.is_state[graph.inputs[input]] =
            holds_state(node.inputs[node.inputs.size() - node.captured_count + input]);
      }
      for (std::size_t output = 0; output < node.outputs.size(); ++output) {
        if (holds_state(node.outputs[output])) {
          inner.is_state[graph.outputs[output]] = true;
        }
      }
      trace_state(*branch);
    }
  }
}

Executor::Frame& Executor::frame_of(const Schedule& schedule) {
  Frame& frame = frames_[schedule.index()];
  if (frame.segments.empty()) {
    frame.slots.values.resize(schedule.graph().values.size());
    frame.slots.destinations.resize(schedule.graph().values.size());
    frame.slots.donors.resize(schedule.graph().values.size(), no_value);
    frame.to_host = schedule.graph_context().is_result;
    frame.is_state.resize(schedule.graph().values.size());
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
  if (value.is_tensor() && (storage_of(value).place != nullptr || storage_of(value).is_lease())) {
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
    workspace_->begin_call();
    follow_app(inputs, *workspace_);
    follow_app(outputs, *workspace_);
    enter(schedule, frame, inputs);
    if (carried_ != nullptr) {
      carried_->hand_over(schedule, frame.slots.values, *workspace_);
    }
    for (const ValueId input : graph.inputs) {
      canonicalize_bools(frame.slots.values[input]);
    }
    for (std::size_t position = outputs.size(); position-- > 0;) {
      const ValueId output = graph.outputs[position];
      const bool is_writable = outputs[position].is_tensor() && outputs[position].tensor().dtype() != DType::string;
      frame.to_host[output] = !stays_on_device[position] && (!is_writable || outputs[position].tensor().is_on_host());
      frame.slots.destinations[output] = is_writable ? &outputs[position].tensor() : frame.slots.destinations[output];
    }
    if (!run_segments(schedule, frame)) {
      abandon();
      return;
    }
    for (const ValueId output : graph.outputs) {
      value_of(schedule, frame, output);
    }
    results_.deliver(graph, frame.slots.values, inputs, outputs, stays_on_device, carried_, *workspace_);
    workspace_->finish();
    if (carried_ != nullptr) {
      carried_->stage(graph, frame.slots.values, outputs, *workspace_);
    }
    leave(schedule, frame);
  } catch (const Error& fault) {
    // An event reports no fault, so what the host rejected may be the leavings of a kernel that failed first.
    ErrorSink first;
    const tenon_status status =
        fault.status() == Status::invalid ? kit::guard(&first, [&] { workspace_->finish(); }) : TENON_OK;
    abandon();
    first.check(status);
    throw;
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
                            std::span<Value> outputs, const std::vector<bool>& to_host) {
  const Graph& graph = schedule.graph();
  Frame& frame = frame_of(schedule);
  // One value may be several outputs, and then stays if any of them is to.
  for (const ValueId output : graph.outputs) {
    frame.to_host[output] = !frame.is_state[output];
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    frame.to_host[graph.outputs[position]] = frame.to_host[graph.outputs[position]] && to_host[position];
  }
  enter(schedule, frame, inputs);
  for (Value& input : inputs.first(inputs.size() - kept_count)) {
    if (is_editable(input)) {
      TensorAccess::clear(input);
    }
  }
  for (const ValueId input : graph.inputs) {
    bind_symbols(graph.values[input], frame.slots.values[input], bindings_);
  }
  run_segments(schedule, frame);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    outputs[position] = value_of(schedule, frame, graph.outputs[position]);
    if (to_host[position]) {
      move_to_host(outputs[position]);
    } else if (is_leased(outputs[position]) && !frame.is_state[graph.outputs[position]]) {
      outputs[position] = copy_beside(outputs[position].tensor(), *workspace_);
    }
  }
  leave(schedule, frame);
}

bool Executor::run_segments(const Schedule& schedule, Frame& frame) {
  const Graph& graph = schedule.graph();
  for (std::size_t position = 0; position < frame.segments.size(); ++position) {
    const Segment& segment = schedule.segments()[position];
    const Watch* watch = workspace_->watch();
    if (watch != nullptr) {
      watch->check();
    }
    if (segment.is_core) {
      run_core_segment(schedule, frame, position);
    } else {
      BoundPlan& bound = frame.segments[position].plans.find(
          {schedule, segment, frame.slots.values, frame.to_host, frame.is_state, bindings_, allows_private_layouts_},
          *workspace_);
      const Plan& plan = *bound.plan();
      if (watch != nullptr && schedule.is_main() && !watch->show(schedule, position, plan)) {
        return false;
      }
      bound.run(schedule, position, *workspace_, *compiled_->device_constants, frame.slots);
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

}  // namespace tenon
