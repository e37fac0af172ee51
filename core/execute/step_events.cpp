#include "core/execute/step_events.hpp"

#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

/// Dense copies in host memory.
std::vector<Value> read_operands(std::span<const std::size_t> operands, const KernelCall& call) {
  std::vector<Value> values;
  for (const std::size_t operand : operands) {
    Value& value = values.emplace_back();
    if (operand == no_index) {
      continue;
    }
    const PlannedTensor& planned = call.plan.tensors[operand];
    if (planned.block != no_index || planned.partial_type) {
      value =
          dense_host_copy(call.tensors[operand], planned.place, planned.layout_owner, call.workspace, planned.capacity);
    } else if (const ConstantPtr& packed = call.schedule.graph().type(planned.value).constant) {
      value = TensorAccess::of(packed).clone();
    }
  }
  return values;
}

StepEvent event_at(const Schedule& schedule, std::size_t segment, const Node* node) {
  StepEvent event;
  event.schedule = &schedule;
  event.segment = segment;
  event.node = node;
  if (node != nullptr) {
    event.nodes = node->origins;
  }
  return event;
}

}  // namespace

void run_and_show_step(const KernelCall& call, std::size_t segment, const std::function<void()>& run) {
  const Watch& watch = *call.workspace.watch();
  const Step& step = *call.step;
  StepEvent event = event_at(call.schedule, segment, step.node);
  event.plan = &call.plan;
  event.step = &step;
  event.call = &call;
  event.op = step.op();
  event.backend = step.backend_name();
  event.is_transfer = step.node == nullptr;
  if (watch.values() == ObservedValues::all && !event.is_transfer) {
    event.inputs = read_operands(call.plan.inputs(step), call);
  }

  event.start = Clock::now();
  run();
  if (step.backend != nullptr && !step.backend->is_on_host()) {
    event.stream = &call.workspace.stream(*step.backend);
    if (watch.waits_for_devices()) {
      event.stream->wait();
    }
  }
  event.end = Clock::now();

  if (watch.values() != ObservedValues::none) {
    event.outputs = read_operands(call.plan.outputs(step), call);
  }
  event.bytes = step.kernel ? step.kernel->scratch_bytes() : 0;
  for (const std::size_t output : call.plan.outputs(step)) {
    event.bytes += output != no_index && step.kind != Step::Kind::view ? dense_bytes(call.tensors[output]) : 0;
  }
  watch.show(event);
}

void show_core_operator(const Schedule& schedule, std::size_t segment, std::span<const Value> inputs,
                        std::span<const Value> outputs, Clock::time_point start, Workspace& workspace) {
  const Clock::time_point end = Clock::now();
  const Watch& watch = *workspace.watch();
  const Node& node = schedule.operation(schedule.segments()[segment].begin).node();
  StepEvent event = event_at(schedule, segment, &node);
  event.op = node.op;
  event.backend = "core";
  event.start = start;
  event.end = end;
  event.core_inputs = inputs;
  event.core_outputs = outputs;
  if (watch.values() == ObservedValues::all) {
    for (const Value& input : inputs.first(inputs.size() - node.captured_count)) {
      event.inputs.push_back(dense_host_copy(input, workspace));
    }
  }
  for (const Value& output : outputs) {
    for (const Tensor& tensor : tensors_in(output)) {
      event.bytes += tensor.byte_size();
    }
    if (watch.values() != ObservedValues::none) {
      event.outputs.push_back(dense_host_copy(output, workspace));
    }
  }
  watch.show(event);
}

}  // namespace tenon
