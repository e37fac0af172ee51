#include "core/plan/plan.hpp"

#include <algorithm>

#include "core/ops/definition.hpp"
#include "core/plan/allocation_limit.hpp"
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

/// The block for one part of a place's arena, which is added if the plan has none yet.
std::size_t arena_block(Plan& plan, Place place, std::size_t part) {
  const auto found = std::ranges::find_if(plan.blocks, [&](const MemoryBlock& block) {
    return block.kind == MemoryBlock::Kind::arena && block.place == place && block.part == part;
  });
  if (found != plan.blocks.end()) {
    return found - plan.blocks.begin();
  }
  plan.blocks.push_back({.place = place, .part = part});
  return plan.blocks.size() - 1;
}

}  // namespace

std::size_t largest_allocation(Place place) {
  if (place == nullptr || place->memory.largest_allocation == nullptr) {
    return no_allocation_limit;
  }
  place->require_usable();
  return place->memory.largest_allocation(place->instance, place->device) / device_alignment * device_alignment;
}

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
  std::vector<Place> places;
  for (MemoryBlock& block : blocks) {
    if (block.kind == MemoryBlock::Kind::arena) {
      block.bytes = 0;
      if (block.part == 0) {
        places.push_back(block.place);
      }
    }
  }
  for (const Place place : places) {
    std::vector<std::size_t> members;
    std::vector<Lifetime> lifetimes;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      if (blocks[slots[slot].block].place == place) {
        members.push_back(slot);
        lifetimes.push_back(slots[slot].lifetime);
      }
    }
    const SplitArena arena =
        lay_out_split_arena(lifetimes, place == nullptr ? host_alignment : device_alignment, largest_allocation(place));
    std::vector<std::size_t> part_blocks;
    for (const std::size_t bytes : arena.part_bytes) {
      part_blocks.push_back(arena_block(*this, place, part_blocks.size()));
      blocks[part_blocks.back()].bytes = bytes;
      arena_bytes += bytes;
    }
    for (std::size_t member = 0; member < members.size(); ++member) {
      slots[members[member]].block = part_blocks[arena.parts[member]];
      offsets[members[member]] = arena.offsets[member];
    }
    live_peak_bytes += arena.live_peak_bytes;
  }
  for (PlannedTensor& tensor : tensors) {
    tensor.block = tensor.slot != no_index ? slots[tensor.slot].block : tensor.block;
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
