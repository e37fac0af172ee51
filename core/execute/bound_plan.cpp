#include "core/execute/bound_plan.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

/// The types that a step's kernel was shown, for its faults.
class StepTypes final : public TypeSource {
 public:
  StepTypes(const Schedule& schedule, const Plan& plan, const Step& step)
      : TypeSource(schedule.graph(), schedule.surroundings().is_result), plan_(plan), step_(step) {}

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

std::size_t dense_bytes(const tenon_tensor& tensor) {
  return byte_size(static_cast<DType>(tensor.dtype),
                   checked_count({tensor.shape, static_cast<std::size_t>(tensor.rank)}));
}

void* native_stream(const Backend& backend, Workspace& workspace) {
  return backend.is_on_host() ? nullptr : workspace.stream(backend).native();
}

/// Runs a layout's converter, whose call has a node that gives nothing but the host.
tenon_status convert(const tenon_tensor& source, const tenon_tensor& target, const Backend& backend, KernelCall& call,
                     tenon_error* error) {
  const std::array<const tenon_tensor*, 2> operands{&source, &target};
  const tenon_node node{.size = sizeof(tenon_node),
                        .host = &call.workspace.platform().host,
                        .name = "",
                        .domain = "",
                        .op = "Convert",
                        .input_count = 1,
                        .inputs = operands.data(),
                        .output_count = 1,
                        .outputs = &operands[1]};
  static_cast<tenon_call&>(call) = {sizeof(tenon_call),
                                    call.api,
                                    &node,
                                    node.inputs,
                                    node.outputs,
                                    nullptr,
                                    backend.instance,
                                    nullptr,
                                    nullptr,
                                    native_stream(backend, call.workspace),
                                    backend.device};
  const tenon_layout* layout = source.layout != nullptr ? source.layout : target.layout;
  const tenon_status status = dense_bytes(source) > 0 ? layout->convert(layout, &call, error) : TENON_OK;
  call.node = nullptr;
  return status;
}

Value dense_host_copy(tenon_tensor tensor, const Step& step, Place place, KernelCall call) {
  Workspace& workspace = call.workspace;
  std::shared_ptr<Storage> converted;
  if (tensor.layout != nullptr) {
    converted = workspace.allocate(place, dense_bytes(tensor));
    const tenon_tensor dense{tensor.size,     tensor.dtype,     0, tensor.rank, tensor.shape,
                             converted->data, converted->buffer};
    ErrorSink error;
    error.check(convert(tensor, dense, *step.backend, call, &error));
    tensor = dense;
  }
  const Tensor copy(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank});
  if (place != nullptr) {
    workspace.stream(*place).copy(tensor, {.data = copy.data()}, copy.byte_size());
    workspace.stream(*place).wait();
  } else if (copy.byte_size() > 0) {
    std::memcpy(copy.data(), tensor.data, copy.byte_size());
  }
  return copy.dtype() == DType::string ? copy.clone() : copy;
}

/// Tells a shortage of memory of the node that makes the largest tensor in the region.
Error shortage_in(std::size_t region, const Plan& plan, const Schedule& schedule, const Error& fault) {
  const Step* maker = nullptr;
  std::size_t most_bytes = 0;
  for (const Step& step : plan.steps) {
    for (const std::size_t output : step.kernel ? plan.outputs(step) : std::span<const std::size_t>()) {
      const PlannedTensor* tensor = output != no_index ? &plan.tensors[output] : nullptr;
      const bool is_inside = tensor != nullptr && tensor->region == region;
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

}  // namespace

void require_fit(const Tensor& destination, std::string_view name, DType dtype, const Integers& shape) {
  if (destination.dtype() != dtype || destination.shape() != shape) {
    invalid("output \"{}\" is {}[{}], but the tensor given for it is {}", name, dtype, fmt::join(shape, ", "),
            destination.type_name());
  }
}

void BoundPlan::bind(std::shared_ptr<const Plan> plan) {
  plan_ = nullptr;
  recordings_.assign(plan->captures.size(), nullptr);
  steady_runs_ = 0;
  has_moved_ = true;
  bases_.clear();
  tensors_.resize(plan->tensors.size());
  operands_.clear();
  for (const std::size_t operand : plan->operands) {
    operands_.push_back(operand != no_index ? &tensors_[operand] : nullptr);
  }
  plan_ = std::move(plan);
}

void BoundPlan::locate_constants(Workspace& workspace, DeviceConstants& constants) {
  for (const Region& region : std::span(plan_->regions).subspan(bases_.size())) {
    Base base;
    if (region.kind == Region::Kind::constant && region.place != nullptr) {
      base.buffer = constants.buffer_of(region.constant, *region.place, workspace);
    } else if (region.kind == Region::Kind::constant) {
      base.data =
          const_cast<void*>(region.may_be_unaligned ? region.constant->unaligned_data() : region.constant->data());
    }
    bases_.push_back(base);
  }
}

const Storage& BoundPlan::outgoing_storage(const Region& region, const Schedule& schedule, Workspace& workspace,
                                           Slots& slots) const {
  const PlannedTensor& tensor = plan_->tensors[region.tensor];
  std::shared_ptr<Storage> storage;
  if (const Tensor* destination = slots.destinations[tensor.value]) {
    require_fit(*destination, schedule.graph().values[tensor.value].name, tensor.dtype, tensor.shape);
    const std::shared_ptr<Storage>& own = TensorAccess::storage(*destination);
    storage = own->place == region.place ? own : nullptr;
  }
  TensorAccess::assign(slots.values[tensor.value], tensor.dtype, tensor.shape,
                       storage ? std::move(storage) : workspace.take(region.place, region.bytes));
  return *TensorAccess::storage(slots.values[tensor.value].tensor());
}

void BoundPlan::locate_regions(const Schedule& schedule, Workspace& workspace, Slots& slots) {
  for (std::size_t index = 0; index < bases_.size(); ++index) {
    const Region& region = plan_->regions[index];
    const Storage* storage = nullptr;
    try {
      switch (region.kind) {
        case Region::Kind::constant: continue;
        case Region::Kind::arena: storage = &workspace.arena(region.place, region.bytes); break;
        case Region::Kind::outgoing: storage = &outgoing_storage(region, schedule, workspace, slots); break;
        case Region::Kind::incoming:
          storage = TensorAccess::storage(slots.values[plan_->tensors[region.tensor].value].tensor()).get();
          break;
      }
    } catch (const Error& fault) {
      throw fault.status() == Status::failed ? shortage_in(index, *plan_, schedule, fault) : fault;
    }
    const Base base{storage->data, storage->buffer};
    if (std::exchange(bases_[index], base) != base) {
      has_moved_ = true;
      steady_runs_ = region.place != nullptr ? 0 : steady_runs_;
    }
  }
}

void BoundPlan::point_tensors() {
  has_moved_ = false;
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    const PlannedTensor& planned = plan_->tensors[index];
    const Base base = planned.region != no_index ? bases_[planned.region] : Base();
    const bool has_rank = !planned.partial_type || planned.partial_type->shape;
    tensors_[index] = {.size = sizeof(tenon_tensor),
                       .dtype = static_cast<tenon_dtype>(planned.dtype),
                       .rank = has_rank ? static_cast<std::int64_t>(planned.shape.size()) : TENON_UNKNOWN,
                       .shape = planned.shape.data(),
                       .data = base.data != nullptr ? static_cast<std::byte*>(base.data) + planned.offset : nullptr,
                       .buffer = base.buffer,
                       .offset = base.buffer != nullptr ? planned.offset : 0,
                       .layout = planned.layout};
    // Its kernel will change this description, so the next run has to write it again.
    has_moved_ = has_moved_ || planned.partial_type;
  }
}

void BoundPlan::run(const Schedule& schedule, Workspace& workspace, DeviceConstants& constants, Slots& slots,
                    const std::function<void(const FinishedStep&)>& observer) {
  locate_constants(workspace, constants);
  locate_regions(schedule, workspace, slots);
  if (has_moved_) {
    point_tensors();
  }
  KernelCall call(workspace, schedule, *plan_, tensors_, slots.values);
  if (steady_runs_++ == 0) {
    std::ranges::fill(recordings_, nullptr);
  }
  if (observer) {
    run_observed(call, observer);
    return;
  }
  std::size_t next = 0;
  for (std::size_t capture = 0; steady_runs_ > 1 && capture < recordings_.size(); ++capture) {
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
  call.step = &step;
  const tenon_tensor* const* operands = operands_.data() + step.first_operand;
  switch (step.kind) {
    case Step::Kind::kernel: run_kernel(step, call); break;
    case Step::Kind::view: break;
    case Step::Kind::wait: call.workspace.stream(*step.backend).wait(); break;
    case Step::Kind::copy:
      if (step.backend != nullptr) {
        call.workspace.stream(*step.backend).copy(*operands[0], *operands[1], dense_bytes(*operands[0]));
      } else {
        std::memcpy(operands[1]->data, operands[0]->data, dense_bytes(*operands[0]));
      }
      break;
    case Step::Kind::convert:
      if (const tenon_status status = convert(*operands[0], *operands[1], *step.backend, call, &error_);
          status != TENON_OK) {
        failed("{} failed to convert the layout of a tensor: {}", step.backend->name, error_.text());
      }
      break;
  }
}

void BoundPlan::run_kernel(const Step& step, KernelCall& call) {
  const PreparedKernel& prepared = *step.kernel;
  const CreatedKernel& created = prepared.created();
  call.node = prepared.node;
  call.inputs = operands_.data() + step.first_operand;
  call.outputs = call.inputs + step.input_count;
  call.scratch = step.scratch != no_index ? &tensors_[step.scratch] : nullptr;
  call.backend = prepared.backend;
  call.state = created.state();
  call.prepared = prepared.prepared();
  call.stream = native_stream(*step.backend, call.workspace);
  call.device = prepared.device;
  if (const tenon_status status = created.kernel().table.run(&call, &error_); status != TENON_OK) [[unlikely]] {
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
  const auto [first, end] = plan_->captures[capture];
  Stream& stream = call.workspace.stream(*plan_->steps[first].backend);
  if (!recordings_[capture]) {
    stream.begin_capture();
    try {
      run_steps(first, end, call);
    } catch (...) {
      ErrorSink ignored;
      kit::guard(&ignored, [&] { stream.end_capture(); });
      throw;
    }
    recordings_[capture] = stream.end_capture();
  }
  stream.replay(recordings_[capture]);
}

void BoundPlan::run_observed(KernelCall& call, const std::function<void(const FinishedStep&)>& observer) {
  for (const Step& step : plan_->steps) {
    if (step.kind == Step::Kind::wait) {
      continue;  // Every step is waited for.
    }
    const auto start = std::chrono::steady_clock::now();
    run_step(step, call);
    if (step.backend != nullptr && !step.backend->is_on_host()) {
      call.workspace.stream(*step.backend).wait();
    }
    const auto end = std::chrono::steady_clock::now();
    const auto read = [&](std::size_t output) {
      const std::size_t index = plan_->outputs(step)[output];
      return index == no_index ? Value() : dense_host_copy(tensors_[index], step, plan_->tensors[index].place, call);
    };
    observer({*plan_, step, call, start, end, std::cref(read)});
  }
}

void BoundPlan::report(const Step& step, const Schedule& schedule, const Error& fault) const {
  throw kernel_fault(schedule.graph(), *step.node, StepTypes(schedule, *plan_, step), fault);
}

}  // namespace tenon
