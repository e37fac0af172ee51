#include "core/execute/step_watching.hpp"

#include "core/execute/transfers.hpp"

namespace tenon {

std::vector<Value> read_operands(std::span<const std::size_t> operands, const KernelCall& call) {
  std::vector<Value> values;
  for (const std::size_t operand : operands) {
    Value& value = values.emplace_back();
    if (operand == no_index) {
      continue;
    }
    const PlannedTensor& planned = call.plan.tensors[operand];
    if (planned.region != no_index || planned.partial_type) {
      value = dense_host_copy(call.tensors[operand], planned.place, planned.layout_owner, call.workspace);
    } else if (const ConstantPtr& packed = call.schedule.graph().type(planned.value).constant) {
      value = TensorAccess::of(packed).clone();
    }
  }
  return values;
}

void show_step(const Watch& watch, const KernelCall& call, std::vector<Value> inputs,
               std::chrono::duration<double> time) {
  const Step& step = *call.step;
  StepRecord record{{.op = step.kind == Step::Kind::convert ? "Convert" : "Copy",
                     .backend = step.backend != nullptr ? step.backend->name : "core",
                     .inputs = std::move(inputs)},
                    step.node != nullptr,
                    time,
                    step.kernel ? step.kernel->scratch_bytes() : 0};
  if (record.is_node) {
    record.event.op = step.node->op;
    record.event.nodes = step.node->origins;
  }
  if (record.is_node && watch.wants_values()) {
    record.event.outputs = read_operands(call.plan.outputs(step), call);
  }
  for (const std::size_t output : call.plan.outputs(step)) {
    record.bytes += output != no_index && step.kind != Step::Kind::view ? dense_bytes(call.tensors[output]) : 0;
  }
  watch.show(std::move(record));
}

void show_core_operator(const Watch& watch, const Node& node, std::span<const Value> inputs,
                        std::span<const Value> outputs, std::chrono::duration<double> time, Workspace& workspace) {
  StepRecord record{{.op = node.op, .backend = "core", .nodes = node.origins}, true, time};
  const bool wants_values = watch.wants_values();
  for (const Value& input : inputs.first(wants_values ? inputs.size() - node.captured_count : 0)) {
    record.event.inputs.push_back(dense_host_copy(input, workspace));
  }
  for (const Value& output : outputs) {
    record.bytes += bytes_in(output);
    if (wants_values) {
      record.event.outputs.push_back(dense_host_copy(output, workspace));
    }
  }
  watch.show(std::move(record));
}

std::size_t bytes_in(const Value& value) {
  std::size_t bytes = value.is_tensor() ? value.tensor().byte_size() : 0;
  for (const Tensor& element : value.is_sequence() ? std::span(value.sequence()) : std::span<const Tensor>()) {
    bytes += element.byte_size();
  }
  return bytes;
}

}  // namespace tenon
