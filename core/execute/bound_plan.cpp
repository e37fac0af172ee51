#include "core/execute/bound_plan.hpp"

#include "core/execute/completion.hpp"
#include "core/execute/results.hpp"
#include "core/execute/step_events.hpp"
#include "core/execute/transfers.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

/// The types that a step's kernel was shown, for its faults.
class StepTypes final : public TypeSource {
 public:
  StepTypes(const Schedule& schedule, const Plan& plan, const Step& step)
      : TypeSource(schedule.graph(), schedule.graph_context().is_result), plan_(plan), step_(step) {}

  ValueType type(ValueId value) const override {
    for (const std::size_t input : plan_.inputs(step_)) {
      if (input != no_index && plan_.tensors[input].value == value) {
        const PlannedTensor& tensor = plan_.tensors[input];
        return ValueType::tensor(tensor.dtype, Shape(tensor.shape.begin(), tensor.shape.end()));
      }
    }
    return TypeSource::type(value);
  }

 private:
  const Plan& plan_;
  const Step& step_;
};

/// Tells a shortage of memory of the node that makes the largest tensor in the block.
Error shortage_in(std::size_t block, const Plan& plan, const Schedule& schedule, const Error& fault) {
  const Step* maker = nullptr;
  std::size_t most_bytes = 0;
  for (const Step& step : plan.steps) {
    for (const std::size_t output : step.kernel ? plan.outputs(step) : std::span<const std::size_t>()) {
      const PlannedTensor* tensor = output != no_index ? &plan.tensors[output] : nullptr;
      const bool is_inside = tensor != nullptr && tensor->block == block;
      const std::size_t bytes = is_inside ? byte_size(tensor->dtype, checked_count(tensor->shape)) : 0;
      if (bytes > most_bytes) {
        most_bytes = bytes;
        maker = &step;
      }
    }
  }
  return maker != nullptr ? kernel_fault(schedule.graph(), *maker->node, StepTypes(schedule, plan, *maker), fault)
                          : fault;
}

/// That of the past, if no other value shares it and it still has room. Otherwise the kernel copies the past.
std::shared_ptr<Storage> lease_for(const MemoryBlock& block, Capacity capacity, const Slots& slots,
                                   Workspace& workspace) {
  if (block.past != no_value) {
    const std::shared_ptr<Storage>& past = TensorAccess::storage(slots.values[block.past].tensor());
    if (past->spare == capacity && past.use_count() == 1) {
      return past;
    }
  }
  return Storage::lease(workspace.take(block.place, block.bytes), capacity);
}

}  // namespace

void BoundPlan::bind(std::shared_ptr<const Plan> plan, const Workspace& workspace) {
  forget_recordings(workspace);
  workspace.retire(plan_);
  plan_ = nullptr;
  has_moved_ = true;
  bases_.clear();
  tensors_.resize(plan->tensors.size());
  operands_.clear();
  for (const std::size_t operand : plan->operands) {
    operands_.push_back(operand != no_index ? &tensors_[operand] : nullptr);
  }
  plan_ = std::move(plan);
}

void BoundPlan::refresh(bool is_rearranged, const Workspace& workspace) {
  if (is_rearranged) {
    forget_recordings(workspace);
  }
  has_moved_ = true;
  for (std::size_t index = 0; index < bases_.size(); ++index) {
    if (const MemoryBlock& block = plan_->blocks[index]; block.evaluated != no_value) {
      bases_[index].data = const_cast<void*>(block.constant->data());
    }
  }
}

void BoundPlan::locate_constants(Workspace& workspace, DeviceConstants& constants) {
  for (const MemoryBlock& block : std::span(plan_->blocks).subspan(bases_.size())) {
    BlockAddress base;
    if (block.kind == MemoryBlock::Kind::constant && block.place != nullptr) {
      base.buffer = constants.buffer_of(block.constant, *block.place, workspace);
    } else if (block.kind == MemoryBlock::Kind::constant) {
      base.data = const_cast<void*>(block.may_be_unaligned ? block.constant->unaligned_data() : block.constant->data());
    }
    bases_.push_back(base);
  }
}

bool BoundPlan::may_take_over(const MemoryBlock& block, ValueId donor, const Slots& slots) const {
  const std::vector<Step>& steps = plan_->steps;
  if (std::ranges::count(steps, Step::Kind::wait, &Step::kind) + 1 != std::ssize(steps) || !steps.front().kernel) {
    return false;
  }
  const Step& step = steps.front();
  const Storage* memory = TensorAccess::storage(slots.values[donor].tensor()).get();
  const auto outputs = plan_->outputs(step);
  const std::size_t output = std::ranges::find(outputs, block.tensor) - outputs.begin();
  const auto& allowed = step.kernel->in_place();
  bool is_read = false;
  for (std::size_t input = 0; input < step.input_count; ++input) {
    const std::size_t operand = plan_->inputs(step)[input];
    const std::size_t from = operand != no_index ? plan_->tensors[operand].block : no_index;
    if (from == no_index || plan_->blocks[from].kind != MemoryBlock::Kind::incoming ||
        TensorAccess::storage(slots.values[plan_->tensors[operand].value].tensor()).get() != memory) {
      continue;
    }
    if (plan_->blocks[from].bytes != block.bytes || std::ranges::count(allowed, std::pair(output, input)) == 0) {
      return false;
    }
    is_read = true;
  }
  return is_read && memory->place == block.place && memory->layout == plan_->tensors[block.tensor].layout;
}

const Storage& BoundPlan::outgoing_storage(const MemoryBlock& block, const Schedule& schedule, Workspace& workspace,
                                           Slots& slots) const {
  const PlannedTensor& tensor = plan_->tensors[block.tensor];
  std::shared_ptr<Storage> storage;
  if (tensor.capacity) {
    storage = lease_for(block, tensor.capacity, slots, workspace);
  } else if (const ValueId donor = slots.donors[tensor.value];
             donor != no_value && may_take_over(block, donor, slots)) {
    storage = TensorAccess::storage(slots.values[donor].tensor());
  } else if (const Tensor* destination = slots.destinations[tensor.value]) {
    require_fit(*destination, schedule.graph().values[tensor.value].name, tensor.dtype, tensor.shape);
    const std::shared_ptr<Storage>& own = TensorAccess::storage(*destination);
    storage = own->place == block.place ? own : nullptr;
  }
  if (!storage) {
    storage = workspace.take(block.place, block.bytes);
    storage->layout = tensor.layout;
    storage->layout_owner = tensor.layout_owner;
  }
  TensorAccess::assign(slots.values[tensor.value], tensor.dtype, tensor.shape, std::move(storage));
  return *TensorAccess::storage(slots.values[tensor.value].tensor());
}

void BoundPlan::locate_blocks(const Schedule& schedule, Workspace& workspace, Slots& slots) {
  for (std::size_t index = 0; index < bases_.size(); ++index) {
    const MemoryBlock& block = plan_->blocks[index];
    const Storage* storage = nullptr;
    try {
      switch (block.kind) {
        case MemoryBlock::Kind::constant: continue;
        case MemoryBlock::Kind::arena: storage = &workspace.arena(block.place, block.part, block.bytes); break;
        case MemoryBlock::Kind::outgoing: storage = &outgoing_storage(block, schedule, workspace, slots); break;
        case MemoryBlock::Kind::incoming:
          storage = TensorAccess::storage(slots.values[plan_->tensors[block.tensor].value].tensor()).get();
          break;
      }
    } catch (const Error& fault) {
      throw fault.status() == Status::failed ? shortage_in(index, *plan_, schedule, fault) : fault;
    }
    const BlockAddress base{storage->data, storage->buffer, storage->serial};
    has_moved_ = std::exchange(bases_[index], base) != base || has_moved_;
  }
}

void BoundPlan::forget_recordings(const Workspace& workspace) {
  for (const Recordings& recordings : recordings_) {
    recordings.retire(workspace);
  }
  recordings_.clear();
}

void BoundPlan::point_tensors() {
  has_moved_ = false;
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    const PlannedTensor& planned = plan_->tensors[index];
    const BlockAddress base = planned.block != no_index ? bases_[planned.block] : BlockAddress();
    tensors_[index] = abi_view(planned, base.data, base.buffer);
    // Its kernel will change this description, so the next run has to write it again.
    has_moved_ = has_moved_ || planned.partial_type;
  }
}

void BoundPlan::run(const Schedule& schedule, std::size_t segment, Workspace& workspace, DeviceConstants& constants,
                    Slots& slots) {
  locate_constants(workspace, constants);
  locate_blocks(schedule, workspace, slots);
  if (has_moved_) {
    point_tensors();
  }
  for (const auto& [source, index] : plan_->forwarded) {
    const PlannedTensor& view = plan_->tensors[index];
    TensorAccess::assign(slots.values[view.value], view.dtype, view.shape,
                         TensorAccess::storage(slots.values[source].tensor()));
  }
  KernelCall call(workspace, schedule, *plan_, tensors_, slots.values);
  if (is_observed(workspace, !schedule.is_main())) {
    run_observed(call, segment);
    return;
  }
  std::size_t next = 0;
  for (std::size_t capture = 0; capture < plan_->captures.size(); ++capture) {
    run_steps(next, plan_->captures[capture].first_step, call);
    run_captured(capture, call);
    next = plan_->captures[capture].end_step;
  }
  run_steps(next, plan_->steps.size(), call);
}

void BoundPlan::run_steps(std::size_t first, std::size_t end, KernelCall& call) {
  for (const Step& step : std::span(plan_->steps).subspan(first, end - first)) {
    run_step(step, call);
  }
}

void BoundPlan::run_step(const Step& step, KernelCall& call) {
  if (const Watch* watch = call.workspace.watch()) [[unlikely]] {
    watch->check();
  }
  call.step = &step;
  const tenon_tensor* const* operands = operands_.data() + step.first_operand;
  switch (step.kind) {
    case Step::Kind::kernel: run_kernel(step, call); break;
    case Step::Kind::view: break;
    case Step::Kind::wait:
      if (step.event != no_index) {
        call.workspace.stream(*step.backend).event(step.event).wait();
      } else if (!step.is_final || step.backend != call.workspace.async_device()) {
        call.workspace.stream(*step.backend).wait();
      }
      break;
    case Step::Kind::copy:
      copy_elements(*operands[0], plan_->tensors[plan_->inputs(step).front()].capacity, *operands[1], step.backend,
                    call.workspace);
      if (step.event != no_index) {
        Stream& stream = call.workspace.stream(*step.backend);
        stream.record(stream.event(step.event));
      }
      break;
    case Step::Kind::convert: convert_layout(*operands[0], *operands[1], *step.backend, call.workspace); break;
  }
}

void BoundPlan::run_kernel(const Step& step, KernelCall& call) {
  point_call_at(call, step, operands_.data() + step.first_operand,
                step.scratch != no_index ? &tensors_[step.scratch] : nullptr);
  call.stream = step.backend->is_on_host() ? nullptr : call.workspace.stream(*step.backend).native();
  if (const tenon_status status = run_to_end(call, &error_); status != TENON_OK) [[unlikely]] {
    try {
      std::exchange(error_, ErrorSink()).check(status);
    } catch (const Error& fault) {
      report(step, call.schedule, fault);
    }
  }
  for (const std::size_t output : has_moved_ ? plan_->outputs(step) : std::span<const std::size_t>()) {
    if (output != no_index && plan_->tensors[output].partial_type &&
        !call.slots[plan_->tensors[output].value].is_tensor()) {
      report(step, call.schedule, {Status::failed, "the kernel returned without sizing an output"});
    }
  }
}

void BoundPlan::run_captured(std::size_t capture, KernelCall& call) {
  const Capture steps = plan_->captures[capture];
  if (capture == recordings_.size()) {
    recordings_.emplace_back(*plan_, steps);
  }
  Stream::Recording* recording = recordings_[capture].find(bases_, call.workspace);
  const std::optional<Error> obstacle =
      recording != nullptr && !*recording ? record(steps, call, *recording) : std::nullopt;
  if (recording != nullptr && !obstacle) {
    return call.workspace.stream(*plan_->steps[steps.first_step].backend).replay(*recording);
  }
  // A fault that is not the capture's comes again here.
  run_steps(steps.first_step, steps.end_step, call);
  if (obstacle) {
    recordings_[capture].give_up();
    call.workspace.note_failed_capture(*obstacle);
  }
}

std::optional<Error> BoundPlan::record(Capture capture, KernelCall& call, Stream::Recording& recording) {
  Stream& stream = call.workspace.stream(*plan_->steps[capture.first_step].backend);
  try {
    stream.begin_capture();
    try {
      run_steps(capture.first_step, capture.end_step, call);
    } catch (...) {
      ErrorSink ignored;
      kit::guard(&ignored, [&] { stream.end_capture(); });
      throw;
    }
    recording = stream.end_capture();
  } catch (const Error& fault) {
    return fault;
  }
  return std::nullopt;
}

void BoundPlan::run_observed(KernelCall& call, std::size_t segment) {
  if (const Place device = call.workspace.async_device()) {
    call.workspace.stream(*device).wait();  // Earlier work is not the first step's.
  }
  const bool waits_after_each = call.workspace.watch()->waits_for_devices();
  for (const Step& step : plan_->steps) {
    if (step.kind != Step::Kind::wait || !waits_after_each) {
      call.step = &step;
      run_and_show_step(call, segment, [&] { run_step(step, call); });
    }
  }
}

void BoundPlan::report(const Step& step, const Schedule& schedule, const Error& fault) const {
  throw kernel_fault(schedule.graph(), *step.node, StepTypes(schedule, *plan_, step), fault);
}

}  // namespace tenon
