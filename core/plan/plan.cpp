#include "core/plan/plan.hpp"

#include <algorithm>

#include "core/ops/definition.hpp"
#include "tenon/abi/async.h"

namespace tenon {
namespace {

constexpr std::size_t host_alignment = 64;
constexpr std::size_t device_alignment = 256;
/// Recording and replaying fewer steps saves nothing.
constexpr std::size_t fewest_captured_steps = 2;

bool is_capturable(const Plan& plan, const Step& step) {
  if (step.backend == nullptr || step.backend->capture.begin == nullptr || step.kind == Step::Kind::wait ||
      step.varies) {
    return false;
  }
  if (step.kernel) {
    const Definition* definition = step.node->definition;
    const bool differs_per_run = definition != nullptr && (!definition->is_pure() || definition->is_data_dependent);
    const std::uint64_t flags = step.kernel->created().kernel().table.flags;
    // One that appends may have the host save what it overwrites.
    const bool appends = std::ranges::any_of(step.kernel->outputs(), [](const PreparedKernel::Output& output) {
      return static_cast<bool>(output.capacity);
    });
    if (differs_per_run || appends || (flags & (std::uint64_t{TENON_KERNEL_NO_CAPTURE} | TENON_KERNEL_ASYNC)) != 0) {
      return false;
    }
  }
  const auto operands = std::span(plan.operands).subspan(step.first_operand, step.input_count + step.output_count);
  return step.kind != Step::Kind::copy && std::ranges::all_of(operands, [&](std::size_t operand) {
           const PlannedTensor* tensor = operand != no_index ? &plan.tensors[operand] : nullptr;
           return tensor == nullptr || tensor->block == no_index || tensor->place == step.backend ||
                  plan.blocks[tensor->block].kind == MemoryBlock::Kind::constant;
         });
}

}  // namespace

std::size_t PlannedTensor::bytes() const {
  const std::int64_t count = capacity ? checked_count(capacity.around(shape)) : checked_count(shape);
  if (layout == nullptr) {
    return byte_size(dtype, count);
  }
  tenon_tensor description{sizeof(tenon_tensor), static_cast<tenon_dtype>(dtype), 0, std::ssize(shape), shape.data()};
  description.layout = layout;
  return layout->byte_size(layout, &description);
}

void Plan::lay_out_arenas() {
  arena_bytes = 0;
  live_peak_bytes = 0;
  std::vector<std::size_t> offsets(slots.size());
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    if (blocks[block].kind != MemoryBlock::Kind::arena) {
      continue;
    }
    std::vector<std::size_t> members;
    std::vector<Lifetime> lifetimes;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      if (slots[slot].block == block) {
        members.push_back(slot);
        lifetimes.push_back(slots[slot].lifetime);
      }
    }
    const ArenaLayout layout =
        lay_out_arena(lifetimes, blocks[block].place == nullptr ? host_alignment : device_alignment);
    for (std::size_t member = 0; member < members.size(); ++member) {
      offsets[members[member]] = layout.offsets[member];
    }
    blocks[block].bytes = layout.bytes;
    arena_bytes += layout.bytes;
    live_peak_bytes += layout.live_peak_bytes;
  }
  for (PlannedTensor& tensor : tensors) {
    tensor.offset = tensor.slot != no_index ? offsets[tensor.slot] : 0;
  }
}

void Plan::find_captures() {
  captures.clear();
  for (std::size_t first = 0; first < steps.size();) {
    std::size_t end = first;
    std::size_t working = 0;
    for (; end < steps.size(); ++end) {
      const Step& step = steps[end];
      if (step.backend == steps[first].backend && is_capturable(*this, step)) {
        ++working;
      } else if (step.kind != Step::Kind::view || end == first) {
        break;
      }
    }
    if (working >= fewest_captured_steps) {
      captures.push_back({first, end});
    }
    first = std::max(end, first + 1);
  }
}

}  // namespace tenon
