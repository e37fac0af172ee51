#include "core/plan/plan_writer.hpp"

#include <algorithm>

namespace tenon {
namespace {

PlannedTensor moved(const PlannedTensor& source, Place place, const tenon_layout* layout = nullptr) {
  return {source.value, source.dtype, source.shape, place, layout};
}

}  // namespace

void PlanWriter::reserve(std::size_t steps) {
  constexpr std::size_t usual_operands = 3;
  plan_.steps.reserve(steps);
  plan_.operands.reserve(usual_operands * steps);
  plan_.tensors.reserve(usual_operands * steps);
  buffers_.reserve(steps);
  copies_.reserve(steps);
}

std::size_t PlanWriter::add_buffer(MemoryBlock block) {
  buffers_.push_back({std::move(block)});
  return buffers_.size() - 1;
}

std::size_t PlanWriter::add_tensor(PlannedTensor tensor, std::size_t buffer, const Backend* owner) {
  const std::size_t index = plan_.tensors.size();
  if (buffer != no_index && tensor.value != no_value) {
    copies_[tensor.value].push_back(index);
  }
  tensor.layout_owner = owner;
  plan_.tensors.push_back(std::move(tensor));
  buffer_of_.push_back(buffer);
  return index;
}

void PlanWriter::add_incoming(PlannedTensor tensor) {
  const std::size_t buffer =
      add_buffer({MemoryBlock::Kind::incoming, tensor.place, tensor.bytes(), plan_.tensors.size()});
  const Backend* owner = tensor.layout_owner;
  add_tensor(std::move(tensor), buffer, owner);
}

std::size_t PlanWriter::add_elements(ValueId value, ConstantPtr elements, ValueId evaluated) {
  PlannedTensor description{value, elements->dtype(), elements->shape()};
  const std::size_t buffer = add_buffer(
      {MemoryBlock::Kind::constant, nullptr, elements->byte_size(), no_index, std::move(elements), true, evaluated});
  add_tensor(std::move(description), buffer);
  return buffer;
}

void PlanWriter::add_constant(ValueId value, ConstantPtr elements) {
  const std::size_t buffer = add_elements(value, std::move(elements), no_value);
  buffers_[buffer].is_lasting = true;
}

void PlanWriter::add_evaluated(ValueId value, ConstantPtr elements) { add_elements(value, std::move(elements), value); }

std::size_t PlanWriter::add_result(PlannedTensor tensor, const Backend* owner) {
  const std::size_t buffer = add_buffer({MemoryBlock::Kind::arena, tensor.place, tensor.bytes()});
  return add_tensor(std::move(tensor), buffer, owner);
}

std::size_t PlanWriter::add_description(PlannedTensor tensor) { return add_tensor(std::move(tensor), no_index); }

std::size_t PlanWriter::add_scratch(std::size_t bytes, Place place) {
  const auto count = static_cast<std::int64_t>(std::min<std::size_t>(bytes, largest_size));
  return add_result({no_value, DType::uint8, {count}, place}, nullptr);
}

void PlanWriter::add_view(ValueId source, ValueId result, Integers shape, const Node& node, bool needs_copy) {
  const Buffer& original = buffers_[buffer_of_[copies_.at(source).front()]];
  if (original.block.kind == MemoryBlock::Kind::constant && !needs_copy) {
    add_elements(result, original.block.constant->reshaped(std::move(shape)), original.block.evaluated);
    return;
  }
  const Capacity capacity = node.is("Identity") && !needs_copy ? origin(source).capacity : Capacity();
  const std::size_t viewed = capacity ? origin_index(source) : fetch(source, origin(source).place);
  PlannedTensor reshaped{result, tensor(viewed).dtype, std::move(shape), tensor(viewed).place};
  reshaped.capacity = capacity;
  if (needs_copy) {
    add_copy(viewed, add_result(std::move(reshaped), nullptr));
    return;
  }
  const std::size_t view = add_tensor(std::move(reshaped), buffer_of_[viewed]);
  add_step({.kind = Step::Kind::view, .node = &node}, {&viewed, 1}, {&view, 1});
}

const PlannedTensor* PlanWriter::find_origin(ValueId value) const {
  const auto copies = copies_.find(value);
  return copies != copies_.end() ? &tensor(copies->second.front()) : nullptr;
}

std::size_t PlanWriter::fetch(ValueId value, Place place, const tenon_layout* layout, const Backend* backend,
                              bool may_be_unaligned) {
  const auto& copies = copies_.at(value);
  const auto found = std::ranges::find_if(copies, [&](std::size_t copy) {
    return tensor(copy).place == place && tensor(copy).layout == layout && !tensor(copy).has_gaps();
  });
  std::size_t result = found != copies.end() ? *found : no_index;
  if (result == no_index) {
    if (checked_count(origin(value).shape) == 0) {
      result = add_result(moved(origin(value), place, layout), backend);
    } else {
      result = layout == nullptr ? fetch_dense(value, place) : convert(fetch(value, place), layout, backend);
    }
  }
  MemoryBlock& block = buffers_[buffer_of_[result]].block;
  block.may_be_unaligned = block.may_be_unaligned && may_be_unaligned;
  return result;
}

std::size_t PlanWriter::fetch_dense(ValueId value, Place place) {
  const std::size_t original = copies_.at(value).front();
  const Place home = tensor(original).place;
  if (place == home && tensor(original).has_gaps()) {
    const std::size_t compacted = add_result(moved(tensor(original), place), nullptr);
    add_copy(original, compacted);
    return compacted;
  }
  if (place == home) {
    return convert(original, nullptr, tensor(original).layout_owner);
  }
  if (const Buffer& buffer = buffers_[buffer_of_[original]]; buffer.is_lasting) {
    const std::size_t uploaded =
        add_buffer({MemoryBlock::Kind::constant, place, buffer.block.bytes, no_index, buffer.block.constant});
    return add_tensor(moved(tensor(original), place), uploaded);
  }
  // Two backends' devices meet only in host memory.
  return transfer(fetch(value, place == nullptr ? home : nullptr, nullptr, nullptr, true), place);
}

std::size_t PlanWriter::convert(std::size_t source, const tenon_layout* layout, const Backend* owner) {
  const std::size_t target = add_result(moved(tensor(source), tensor(source).place, layout), owner);
  add_step({.kind = Step::Kind::convert, .backend = owner}, {&source, 1}, {&target, 1});
  return target;
}

std::size_t PlanWriter::transfer(std::size_t source, Place place) {
  if (tensor(source).dtype == DType::string) {
    unsupported("strings cannot leave host memory");
  }
  const std::size_t target = add_result(moved(tensor(source), place), nullptr);
  add_copy(source, target);
  // A copy in the middle would end a capture.
  const MemoryBlock::Kind kind = buffers_[buffer_of_[source]].block.kind;
  if (place != nullptr && place->capture.begin != nullptr && kind != MemoryBlock::Kind::arena &&
      kind != MemoryBlock::Kind::outgoing && !may_have_written_inputs_) {
    early_steps_.push_back(plan_.steps.size() - 1);
    buffers_[buffer_of_[target]].first_step = 0;
  }
  return target;
}

void PlanWriter::add_copy(std::size_t source, std::size_t target) {
  const Place from = tensor(source).place;
  const Place to = tensor(target).place;
  add_step({.kind = Step::Kind::copy, .backend = to != nullptr ? to : from}, {&source, 1}, {&target, 1});
  if (from != to) {
    transfers_.push_back({to != nullptr ? to : from, buffer_of_[to != nullptr ? source : target], to == nullptr,
                          plan_.steps.size() - 1});
    buffers_[transfers_.back().buffer].is_in_transfer = true;
  }
}

void PlanWriter::mark_written(std::size_t written) {
  auto& copies = copies_.at(tensor(written).value);
  if (copies.front() != written && buffers_[buffer_of_[copies.front()]].block.kind == MemoryBlock::Kind::incoming) {
    stale_incoming_.emplace(tensor(written).value, copies.front());
  }
  copies = {written};
}

void PlanWriter::end_transfers(Place device, std::size_t last_step) {
  std::erase_if(transfers_, [&](const Transfer& pending) {
    const bool has_ended = pending.device == device && pending.step <= last_step;
    if (has_ended) {
      buffers_[pending.buffer].last_step = plan_.steps.size();
    }
    return has_ended;
  });
}

void PlanWriter::wait_for(Place device) {
  end_transfers(device, plan_.steps.size());
  std::erase(busy_devices_, device);
  plan_.steps.push_back({.kind = Step::Kind::wait, .backend = device, .first_operand = plan_.operands.size()});
}

void PlanWriter::wait_for(Transfer transfer) {
  const auto works_on = [&](const Step& later) { return later.kernel && later.backend == transfer.device; };
  if (!transfer.is_download || std::ranges::none_of(std::span(plan_.steps).subspan(transfer.step), works_on)) {
    wait_for(transfer.device);
    return;
  }
  end_transfers(transfer.device, transfer.step);
  plan_.steps[transfer.step].event = event_count_;
  plan_.steps.push_back({.kind = Step::Kind::wait,
                         .backend = transfer.device,
                         .first_operand = plan_.operands.size(),
                         .event = event_count_++});
}

void PlanWriter::wait_before_host_uses(std::size_t buffer, bool writes) {
  const auto is_in_the_way = [&](const Transfer& pending) {
    return pending.buffer == buffer && (pending.is_download || writes);
  };
  for (auto pending = std::ranges::find_if(transfers_, is_in_the_way); pending != transfers_.end();
       pending = std::ranges::find_if(transfers_, is_in_the_way)) {
    wait_for(*pending);
  }
}

void PlanWriter::add_step(Step step, std::span<const std::size_t> inputs, std::span<const std::size_t> outputs) {
  const bool may_write_inputs = step.kernel && !step.node->fused && step.node->definition->has_effects();
  for (const std::size_t input : step.kind == Step::Kind::view ? std::span<const std::size_t>() : inputs) {
    if (input != no_index && buffer_of_[input] != no_index && buffers_[buffer_of_[input]].is_in_transfer) {
      wait_before_host_uses(buffer_of_[input], may_write_inputs);
    }
  }
  may_have_written_inputs_ = may_have_written_inputs_ || may_write_inputs;
  step.first_operand = plan_.operands.size();
  step.input_count = inputs.size();
  step.output_count = outputs.size();
  plan_.operands.insert(plan_.operands.end(), inputs.begin(), inputs.end());
  plan_.operands.insert(plan_.operands.end(), outputs.begin(), outputs.end());
  const auto use = [&](std::size_t operand) {
    if (operand != no_index && buffer_of_[operand] != no_index) {
      Buffer& buffer = buffers_[buffer_of_[operand]];
      buffer.first_step = std::min(buffer.first_step, plan_.steps.size());
      buffer.last_step = plan_.steps.size();
    }
  };
  std::ranges::for_each(std::span(plan_.operands).subspan(step.first_operand), use);
  use(step.scratch);
  const Place device = step.backend != nullptr ? place_of(*step.backend) : nullptr;
  if (device != nullptr && std::ranges::find(busy_devices_, device) == busy_devices_.end()) {
    busy_devices_.push_back(device);
  }
  plan_.steps.push_back(std::move(step));
}

void PlanWriter::allow_append(std::size_t present, std::size_t past) {
  const auto shares_memory = [&](std::size_t input) {
    return input != no_index && buffer_of_[input] == buffer_of_[past];
  };
  if (buffer_of_[past] != no_index && std::ranges::count_if(plan_.inputs(plan_.steps.back()), shares_memory) == 1) {
    appends_.push_back({present, past, plan_.steps.size() - 1});
  }
}

void PlanWriter::append_in_place(const Append& append) {
  const Buffer& past = buffers_[buffer_of_[append.past]];
  const ValueId value = tensor(append.past).value;
  const bool is_forwarded = std::ranges::count(plan_.forwarded, value, &std::pair<ValueId, std::size_t>::first) > 0;
  if (past.block.kind == MemoryBlock::Kind::incoming && past.last_step == append.step && !past.is_in_transfer &&
      !is_forwarded) {
    buffers_[buffer_of_[append.present]].block.past = value;
  }
}

bool PlanWriter::send_out_with_capacity(ValueId value) {
  const std::size_t made = origin_index(value);
  MemoryBlock& block = buffers_[buffer_of_[made]].block;
  if (!tensor(made).capacity || block.kind == MemoryBlock::Kind::outgoing) {
    return false;
  }
  if (block.kind == MemoryBlock::Kind::incoming) {
    plan_.forwarded.emplace_back(tensor(block.tensor).value, made);
  } else {
    block.kind = MemoryBlock::Kind::outgoing;
    block.tensor = made;
  }
  return true;
}

void PlanWriter::send_out(ValueId value, bool to_host, bool allows_private_layout, bool may_share) {
  const std::size_t made = copies_.at(value).front();
  const Place place = to_host ? nullptr : tensor(made).place;
  const bool stays = allows_private_layout && place == tensor(made).place && checked_count(tensor(made).shape) > 0 &&
                     buffers_[buffer_of_[made]].block.kind == MemoryBlock::Kind::arena;
  std::size_t result = stays ? made : fetch(value, place, nullptr, nullptr, true);
  if (const MemoryBlock& held = buffers_[buffer_of_[result]].block;
      may_share && held.kind == MemoryBlock::Kind::incoming && !tensor(held.tensor).capacity) {
    plan_.forwarded.emplace_back(tensor(held.tensor).value, result);
    return;
  }
  if (buffers_[buffer_of_[result]].block.kind != MemoryBlock::Kind::arena) {
    const std::size_t source = std::exchange(result, add_result(moved(tensor(result), tensor(result).place), nullptr));
    add_copy(source, result);
  }
  MemoryBlock& block = buffers_[buffer_of_[result]].block;
  block.kind = MemoryBlock::Kind::outgoing;
  block.tensor = result;
}

std::size_t PlanWriter::root_of(std::size_t buffer) const {
  return buffers_[buffer].continues != no_index ? buffers_[buffer].continues : buffer;
}

void PlanWriter::merge_in_place(std::size_t step_index) {
  const Step& step = plan_.steps[step_index];
  const std::span<const std::size_t> inputs = plan_.inputs(step);
  const auto& pairs = step.kernel->in_place();
  const auto buffer_at = [&](std::size_t operand) { return operand != no_index ? buffer_of_[operand] : no_index; };
  std::vector<std::size_t> taken;
  for (const auto& [output, input] : pairs) {
    const std::size_t from = buffer_at(inputs[input]);
    const std::size_t to = buffer_at(plan_.outputs(step)[output]);
    if (from == no_index || to == no_index || std::ranges::find(taken, from) != taken.end()) {
      continue;
    }
    const Buffer& old_buffer = buffers_[from];
    Buffer& new_buffer = buffers_[to];
    bool can_share =
        old_buffer.last_step == step_index && new_buffer.continues == no_index &&
        old_buffer.block.kind == MemoryBlock::Kind::arena && new_buffer.block.kind == MemoryBlock::Kind::arena &&
        old_buffer.block.place == new_buffer.block.place && old_buffer.block.bytes == new_buffer.block.bytes;
    // The memory may arrive through a second input too, and then the kernel must have allowed that one.
    for (std::size_t other = 0; can_share && other < inputs.size(); ++other) {
      can_share = buffer_at(inputs[other]) != from || std::ranges::find(pairs, std::pair(output, other)) != pairs.end();
    }
    if (can_share) {
      new_buffer.continues = root_of(from);
      taken.push_back(from);
    }
  }
}

void PlanWriter::assign_memory() {
  std::vector<std::size_t> block_of(buffers_.size(), no_index);
  std::vector<std::size_t> slot_of(buffers_.size(), no_index);
  for (std::size_t index = 0; index < buffers_.size(); ++index) {
    const Buffer& buffer = buffers_[index];
    if (buffer.block.kind == MemoryBlock::Kind::arena) {
      Buffer& root = buffers_[root_of(index)];
      root.last_step = std::max(root.last_step, buffer.last_step);
    } else if (buffer.first_step != no_index || buffer.block.kind == MemoryBlock::Kind::outgoing) {
      block_of[index] = plan_.blocks.size();
      plan_.blocks.push_back(buffer.block);
    }
  }
  const auto first_arena = std::ssize(plan_.blocks);
  for (std::size_t index = 0; index < buffers_.size(); ++index) {
    const Buffer& buffer = buffers_[index];
    if (buffer.block.kind != MemoryBlock::Kind::arena || buffer.continues != no_index ||
        buffer.first_step == no_index) {
      continue;
    }
    const auto arena = std::ranges::find(plan_.blocks.begin() + first_arena, plan_.blocks.end(), buffer.block.place,
                                         &MemoryBlock::place);
    block_of[index] = arena - plan_.blocks.begin();
    if (arena == plan_.blocks.end()) {
      plan_.blocks.push_back({MemoryBlock::Kind::arena, buffer.block.place});
    }
    slot_of[index] = plan_.slots.size();
    plan_.slots.push_back({block_of[index], {buffer.block.bytes, buffer.first_step, buffer.last_step}});
  }
  for (std::size_t index = 0; index < plan_.tensors.size(); ++index) {
    if (buffer_of_[index] != no_index) {
      plan_.tensors[index].block = block_of[root_of(buffer_of_[index])];
      plan_.tensors[index].slot = slot_of[root_of(buffer_of_[index])];
    }
  }
  plan_.lay_out_arenas();
}

void PlanWriter::hoist_uploads() {
  if (early_steps_.empty()) {
    return;
  }
  std::vector<Step> steps;
  steps.reserve(plan_.steps.size());
  for (const bool wants_early : {true, false}) {
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
      if (std::ranges::binary_search(early_steps_, index) == wants_early) {
        steps.push_back(std::move(plan_.steps[index]));
      }
    }
  }
  plan_.steps = std::move(steps);
}

Plan PlanWriter::finish(bool reuses_in_place) {
  for (const auto& [value, incoming] : stale_incoming_) {
    const std::size_t current = fetch(value, tensor(incoming).place);
    wait_before_host_uses(buffer_of_[incoming], true);
    add_copy(current, incoming);
  }
  while (!busy_devices_.empty()) {
    const Place device = busy_devices_.front();
    const bool uses_host_memory = std::ranges::any_of(transfers_, [&](const Transfer& pending) {
      return pending.device == device && buffers_[pending.buffer].block.kind != MemoryBlock::Kind::constant;
    });
    wait_for(device);
    plan_.steps.back().is_final = !uses_host_memory;
  }
  for (std::size_t step = 0; reuses_in_place && step < plan_.steps.size(); ++step) {
    if (plan_.steps[step].kernel) {
      merge_in_place(step);
    }
  }
  for (const Append& append : reuses_in_place ? std::span(appends_) : std::span<Append>()) {
    append_in_place(append);
  }
  assign_memory();
  hoist_uploads();
  return std::move(plan_);
}

}  // namespace tenon
