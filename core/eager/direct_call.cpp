#include "core/eager/direct_call.hpp"

#include <algorithm>
#include <cstring>

#include "core/execute/kernel_call.hpp"
#include "tenon/abi/async.h"

namespace tenon {
namespace {

/// It lies on the caller's stack.
constexpr std::size_t most_scratch_bytes = std::size_t{16} << 10U;

std::size_t position_in(const std::vector<ValueId>& values, ValueId value) {
  return std::ranges::find(values, value) - values.begin();
}

}  // namespace

std::unique_ptr<const DirectCall> DirectCall::of(const Schedule& schedule, Plan plan) {
  if (plan.steps.size() != 1 || !plan.steps.front().kernel) {
    return nullptr;
  }
  const Step& step = plan.steps.front();
  const auto is_plain = [&](const PlannedTensor& tensor) {
    if (tensor.value == no_value) {
      return step.kernel->scratch_bytes() <= most_scratch_bytes;
    }
    const bool is_in_arena = tensor.block != no_index && plan.blocks[tensor.block].kind == MemoryBlock::Kind::arena;
    return tensor.layout == nullptr && !tensor.partial_type && tensor.dtype != DType::string && !is_in_arena;
  };
  const bool is_pure = step.node->fused || step.node->definition->is_pure();
  if (!is_pure || (step.kernel->created().kernel().table.flags & TENON_KERNEL_ASYNC) != 0 ||
      step.input_count > most_inputs || step.output_count > most_outputs ||
      !std::ranges::all_of(plan.tensors, is_plain)) {
    return nullptr;
  }
  auto direct = std::make_unique<const DirectCall>(schedule, std::move(plan));
  return direct->cells_written_ == schedule.graph().outputs.size() ? std::move(direct) : nullptr;
}

DirectCall::DirectCall(const Schedule& schedule, Plan plan)
    : schedule_(schedule), plan_(std::move(plan)), step_(plan_.steps.front()) {
  for (std::size_t index = 0; index < step_.input_count + step_.output_count; ++index) {
    const std::size_t planned = plan_.operands[step_.first_operand + index];
    if (planned == no_index) {
      continue;
    }
    const PlannedTensor& tensor = plan_.tensors[planned];
    Operand& operand = operands_[index];
    operand.is_present = true;
    operand.description = abi_view(tensor);
    if (tensor.block == no_index) {
      continue;
    }
    const MemoryBlock& block = plan_.blocks[tensor.block];
    operand.bytes = block.bytes;
    if (block.kind == MemoryBlock::Kind::constant) {
      operand.description.data = const_cast<void*>(block.constant->data());
    } else if (block.kind == MemoryBlock::Kind::incoming) {
      operand.position = position_in(schedule.graph().inputs, tensor.value);
    } else {
      operand.position = position_in(schedule.graph().outputs, tensor.value);
      ++cells_written_;
    }
  }
}

bool DirectCall::may_write_into(std::size_t output, const Cell& target, std::span<Cell* const> inputs) const {
  if (!target.storage || target.is_shared || target.storage->layout != nullptr || !target.is_writable()) {
    return false;
  }
  for (std::size_t input = 0; input < step_.input_count; ++input) {
    const std::size_t position = operands_[input].position;
    if (position != no_index && inputs[position] == &target &&
        std::ranges::count(step_.kernel->in_place(), std::pair(output, input)) == 0) {
      return false;
    }
  }
  return true;
}

bool DirectCall::run(std::span<Cell* const> inputs, std::span<Cell* const> outputs, bool may_overwrite,
                     HostLane& host) const {
  std::array<tenon_tensor, most_inputs + most_outputs> tensors;
  std::array<const tenon_tensor*, most_inputs + most_outputs> pointers;
  std::array<std::shared_ptr<Storage>, most_outputs> made;
  const std::size_t input_count = step_.input_count;
  for (std::size_t index = 0; index < input_count + step_.output_count; ++index) {
    const Operand& operand = operands_[index];
    tensors[index] = operand.description;
    pointers[index] = operand.is_present ? &tensors[index] : nullptr;
    if (operand.position == no_index) {
      continue;
    }
    const Storage* storage = nullptr;
    if (index < input_count) {
      const Cell& input = *inputs[operand.position];
      if (input.is_shared && input.type->dtype == DType::boolean) {
        return false;
      }
      storage = input.storage.get();
    } else {
      const std::size_t output = index - input_count;
      const Cell& target = *outputs[operand.position];
      if (!may_overwrite || !may_write_into(output, target, inputs)) {
        made[output] = host.allocate(nullptr, operand.bytes);
      }
      storage = made[output] ? made[output].get() : target.storage.get();
    }
    if (storage->layout != nullptr) {
      return false;
    }
    tensors[index].data = storage->data;
  }

  alignas(64) std::array<std::byte, most_scratch_bytes> scratch_memory;
  const bool has_scratch = step_.scratch != no_index;
  const tenon_tensor scratch =
      has_scratch ? abi_view(plan_.tensors[step_.scratch], scratch_memory.data()) : tenon_tensor();
  BareCall call;
  point_call_at(call, step_, pointers.data(), has_scratch ? &scratch : nullptr);
  ErrorSink error;
  if (const tenon_status status = step_.kernel->created().kernel().table.run(&call, &error); status != TENON_OK) {
    try {
      error.check(status);
    } catch (const Error& fault) {
      throw kernel_fault(schedule_.graph(), *step_.node, {schedule_.graph(), schedule_.graph_context().is_result},
                         fault);
    }
  }

  for (std::size_t output = 0; output < step_.output_count; ++output) {
    const Operand& operand = operands_[input_count + output];
    if (!made[output]) {
      continue;
    }
    if (Cell& target = *outputs[operand.position]; target.is_shared) {
      std::memcpy(target.storage->data, made[output]->data, operand.bytes);
    } else {
      target.storage = std::move(made[output]);
    }
  }
  return true;
}

}  // namespace tenon
