#include "core/plan/refit.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/plan/allocation_limit.hpp"
#include "core/plan/concrete_types.hpp"

namespace tenon {
namespace {

/// Growing by a share of the size keeps the number of layouts logarithmic.
std::size_t slot_bytes_for(std::size_t bytes) {
  constexpr std::size_t least_headroom = 1024;
  return bytes + bytes / 4 + least_headroom;
}

}  // namespace

ElasticPlan::ElasticPlan(const Schedule& schedule, const Segment& segment, const Plan& first)
    : schedule_(schedule),
      segment_(segment),
      plan_(std::make_shared<Plan>(first)),
      capacities_(schedule.graph().values.size()),
      shapes_(schedule.graph()) {
  for (const PlannedTensor& tensor : plan_->tensors) {
    if (tensor.capacity) {
      capacities_[tensor.value] = tensor.capacity;
    }
  }
}

ElasticPlan::Outcome ElasticPlan::refit(const PlanRequest& request, std::span<std::int64_t> bindings) {
  if (!takes(request)) {
    return Outcome::unfit;
  }
  const bool has_new_dependents = note_changes(bindings) || !is_listed_;
  if (has_new_dependents) {
    list_dependents();
    list_tensors();
    is_listed_ = true;
  }
  shapes_.forget_numbers();
  ConcreteTypes types(schedule_.graph_context(), bindings, &shapes_);
  for (std::size_t index = 0; index < segment_.incoming.size(); ++index) {
    types.add_arrival(segment_.incoming[index], request.arrivals[index]);
    capacities_[segment_.incoming[index]] = request.arrivals[index].capacity;
  }
  auto check = checks_.begin();
  const auto enforce_up_to = [&](std::size_t position) {
    for (; check != checks_.end() && check->first <= position; ++check) {
      enforce({&check->second, 1}, bindings);
    }
  };
  for (Dependent& dependent : dependents_) {
    enforce_up_to(dependent.planned.position);
    const Node& node = dependent.planned.operation->node();
    if (node.is_open) {
      apply_rule(node, types);
    }
    if (types.has_work(node) != dependent.planned.has_work || !prepare_again(dependent, types, bindings)) {
      return Outcome::unfit;
    }
  }
  enforce_up_to(segment_.end);

  const std::optional<bool> has_outgrown = resize_tensors(types) ? resize_memory(types) : std::nullopt;
  if (!has_outgrown) {
    return Outcome::unfit;
  }
  plan_->settled = types.settled();
  if (*has_outgrown) {
    plan_->lay_out_arenas();
  }
  if (has_new_dependents && schedule_.captures()) {
    plan_->find_captures();
  }
  return *has_outgrown || has_new_dependents ? Outcome::rearranged : Outcome::resized;
}

bool ElasticPlan::varies_like(const Plan& other, Bindings bindings) const {
  for (std::size_t index = 0; index < segment_.symbols.size(); ++index) {
    const std::uint32_t symbol = segment_.symbols[index];
    if (is_varying_[symbol] ? other.symbol_values[index] == bindings[symbol]
                            : plan_->symbol_values[index] != bindings[symbol]) {
      return false;
    }
  }
  return true;
}

bool ElasticPlan::takes(const PlanRequest& request) const {
  const auto is_alike = [](const Arrival& arrival, const PlannedTensor& tensor) {
    return arrival.place == tensor.place && arrival.layout == tensor.layout &&
           arrival.shape.size() == tensor.shape.size() && arrival.capacity.axis == tensor.capacity.axis &&
           static_cast<bool>(arrival.capacity) == static_cast<bool>(tensor.capacity);
  };
  return request.to_host == plan_->to_host &&
         std::ranges::equal(request.arrivals, std::span(plan_->tensors).first(request.arrivals.size()), is_alike);
}

bool ElasticPlan::note_changes(Bindings bindings) {
  is_varying_.resize(bindings.size());
  has_changed_.assign(bindings.size(), false);
  for (const auto& [symbol, number] : plan_->settled) {
    is_varying_[symbol] = true;
  }
  bool is_new = false;
  for (std::size_t index = 0; index < segment_.symbols.size(); ++index) {
    const std::uint32_t symbol = segment_.symbols[index];
    has_changed_[symbol] = std::exchange(plan_->symbol_values[index], bindings[symbol]) != bindings[symbol];
    if (has_changed_[symbol] && !is_varying_[symbol]) {
      is_varying_[symbol] = true;
      is_new = true;
    }
  }
  return is_new;
}

void ElasticPlan::apply_rule(const Node& node, ConcreteTypes& types) {
  const auto& settled = types.settled();
  const std::size_t first = settled.size();
  types.apply_rule(node);
  for (std::size_t index = first; index < settled.size(); ++index) {
    has_changed_[settled[index].first] = index >= plan_->settled.size() || settled[index] != plan_->settled[index];
  }
}

bool ElasticPlan::varies(ValueId value) const {
  if (value == no_value) {
    return false;
  }
  const std::optional<Shape>& shape = schedule_.graph().type(value).shape;
  bool does = !shape || capacities_[value];
  for (const Dim& size : shape ? std::span<const Dim>(*shape) : std::span<const Dim>()) {
    if (!size.is_constant()) {
      size.for_each_symbol([&](const Symbol& symbol) { does = does || is_varying_[symbol.id]; });
    }
  }
  return does;
}

void ElasticPlan::list_dependents() {
  checks_.clear();
  const std::size_t end = segment_.end + (&segment_ == &schedule_.segments().back() ? 1 : 0);
  for (std::size_t position = segment_.begin; position < end; ++position) {
    for (const Check* check : schedule_.checks_before(position)) {
      bool depends = false;
      check->requirement.condition.for_each_symbol(
          [&](const Symbol& symbol) { depends = depends || is_varying_[symbol.id]; });
      if (depends) {
        checks_.emplace_back(position, check);
      }
    }
  }

  std::unordered_map<const Node*, std::size_t> step_of;
  for (std::size_t step = 0; step < plan_->steps.size(); ++step) {
    step_of.emplace(plan_->steps[step].node, step);
  }
  const auto has_capacity = [&](ValueId value) { return value != no_value && capacities_[value]; };
  dependents_.clear();
  for (const PlannedOperation& planned : plan_->operations) {
    const Node& node = planned.operation->node();
    if (node.is_open || std::ranges::any_of(node.inputs, has_capacity) ||
        std::ranges::any_of(node.outputs, has_capacity) ||
        std::ranges::any_of(planned.operation->symbols(), [&](std::uint32_t symbol) { return is_varying_[symbol]; })) {
      const auto step = step_of.find(&node);
      dependents_.push_back({planned, step != step_of.end() ? step->second : no_index});
      std::ranges::for_each(node.outputs, [&](ValueId output) { shapes_.add(output); });
    }
  }
}

void ElasticPlan::list_tensors() {
  Plan& plan = *plan_;
  std::vector<bool> is_resized(plan.tensors.size());
  for (const Dependent& dependent : dependents_) {
    if (dependent.step == no_index) {
      continue;
    }
    Step& step = plan.steps[dependent.step];
    step.varies = true;
    if (step.scratch != no_index) {
      is_resized[step.scratch] = true;
    }
  }
  std::vector<bool> is_slot_resized(plan.slots.size());
  for (std::size_t index = 0; index < plan.tensors.size(); ++index) {
    const PlannedTensor& tensor = plan.tensors[index];
    is_resized[index] = is_resized[index] || tensor.partial_type || varies(tensor.value);
    if (is_resized[index] && tensor.slot != no_index) {
      is_slot_resized[tensor.slot] = true;
    }
  }
  for (Step& step : plan.steps) {
    const bool is_conversion = step.kind == Step::Kind::convert;
    step.varies = step.varies || (is_conversion && is_resized[plan.outputs(step).front()]);
  }

  tensors_.clear();
  for (std::size_t index = 0; index < plan.tensors.size(); ++index) {
    if (const std::size_t slot = plan.tensors[index].slot;
        slot != no_index ? is_slot_resized[slot] : is_resized[index]) {
      tensors_.push_back(index);
      shapes_.add(plan.tensors[index].value);
    }
  }
  std::ranges::stable_sort(tensors_, {}, [&](std::size_t index) { return plan.tensors[index].slot; });
  evaluated_blocks_.clear();
  for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
    if (plan.blocks[block].evaluated != no_value) {
      evaluated_blocks_.push_back(block);
    }
  }
}

bool ElasticPlan::prepare_again(Dependent& dependent, const ConcreteTypes& types, Bindings bindings) {
  const Operation& operation = *dependent.planned.operation;
  const Node& node = operation.node();
  if (dependent.step == no_index) {
    return !dependent.planned.is_split || replace_kernel(dependent, types, bindings);
  }
  const Step& step = plan_->steps[dependent.step];
  if (!step.kernel) {
    if (capacities_[node.output()]) {
      capacities_[node.output()] = capacities_[node.input(0)];
    }
    return true;
  }
  // A fallback goes the long way, since the kernels before it may take these sizes. So does an open node.
  const bool can_be_own =
      dependent.own || (&step.kernel->created().kernel() == operation.choice().kernel && !node.is_open);
  if (!(can_be_own ? update_own_kernel(dependent, types) : replace_kernel(dependent, types, bindings))) {
    return false;
  }
  for (std::size_t output = 0; output < step.output_count; ++output) {
    if (const Capacity capacity = step.kernel->outputs()[output].capacity) {
      capacities_[node.outputs[output]] = capacity;
    }
  }
  if (step.scratch != no_index) {
    plan_->tensors[step.scratch].shape.front() =
        static_cast<std::int64_t>(std::min<std::size_t>(step.kernel->scratch_bytes(), largest_size));
  }
  return true;
}

bool ElasticPlan::update_offer(Offer& offer, const Node& node) const {
  bool has_changed = false;
  for (std::size_t input = 0; input < offer.inputs.size(); ++input) {
    if (Capacity& capacity = offer.inputs[input].capacity; capacity && capacity != capacities_[node.inputs[input]]) {
      capacity = capacities_[node.inputs[input]];
      has_changed = true;
    }
  }
  return has_changed;
}

bool ElasticPlan::replace_kernel(const Dependent& dependent, const ConcreteTypes& types, Bindings bindings) {
  Operation& operation = *dependent.planned.operation;
  const PreparedKernel* before = dependent.step != no_index ? plan_->steps[dependent.step].kernel.get() : nullptr;
  const auto offer_to = [&](const CreatedKernel& created) {
    if (before == nullptr || &created != &before->created()) {
      return Offer{std::vector<Offer::Input>(kernel_inputs(operation.node()).size())};
    }
    Offer offer = before->offer();
    update_offer(offer, operation.node());
    return offer;
  };
  std::shared_ptr<const PreparedKernel> kernel = operation.prepare(types, bindings, offer_to).kernel;
  if (before == nullptr || !kernel) {
    return before == kernel.get();
  }
  const bool fits = kernel->has_same_requests(*before);
  plan_->steps[dependent.step].kernel = std::move(kernel);
  return fits;
}

bool ElasticPlan::update_own_kernel(Dependent& dependent, const ConcreteTypes& types) {
  Operation& operation = *dependent.planned.operation;
  const auto has_changed = [&](std::uint32_t symbol) { return has_changed_[symbol]; };
  Offer offer = plan_->steps[dependent.step].kernel->offer();
  if (!update_offer(offer, operation.node()) && std::ranges::none_of(operation.symbols(), has_changed)) {
    return true;
  }
  const auto preparing = operation.hold_kernels();
  try {
    if (!dependent.own) {
      return make_own_kernel(dependent, types, std::move(offer));
    }
    return dependent.own->prepare_again(std::move(offer), [&] {
      for (TensorView* view : dependent.tensor_views) {
        view->resize(types.shape(view->value()).value());
      }
      for (NodeView* view : dependent.node_views) {
        view->set_facts(types.facts(view->node()));
      }
    });
  } catch (const Error&) {
    return false;  // A new plan finds the fallback, or tells the fault in full.
  }
}

bool ElasticPlan::make_own_kernel(Dependent& dependent, const ConcreteTypes& types, Offer offer) {
  Step& step = plan_->steps[dependent.step];
  dependent.own = std::make_shared<PreparedKernel>(step.kernel->created(), *step.node, types,
                                                   schedule_.graph_context().policy.host(), std::move(offer));
  for (auto& [value, view] : dependent.own->views().tensors()) {
    if (varies(value)) {
      dependent.tensor_views.push_back(&view);
      shapes_.add(value);
    }
  }
  const auto is_fixed = [](const Fact& fact) { return std::ranges::all_of(fact.values, &Dim::is_constant); };
  for (NodeView& view : dependent.own->views().nodes()) {
    if (!std::ranges::all_of(view.node().facts, is_fixed)) {
      dependent.node_views.push_back(&view);
    }
  }
  const bool fits = dependent.own->has_same_requests(*step.kernel);
  step.kernel = dependent.own;
  return fits;
}

bool ElasticPlan::resize_tensors(const ConcreteTypes& types) {
  for (const std::size_t index : tensors_) {
    PlannedTensor& tensor = plan_->tensors[index];
    if (tensor.value == no_value) {
      continue;
    }
    std::optional<Integers> shape = types.shape(tensor.value);
    if (shape.has_value() == (tensor.partial_type != nullptr)) {
      return false;
    }
    if (!shape) {
      types.describe_partial(tensor);
      continue;
    }
    // The steps that a value needs depend on whether it is empty, and on whether it has gaps.
    const Capacity capacity = tensor.capacity ? capacities_[tensor.value] : Capacity();
    if (shape->size() != tensor.shape.size() || (checked_count(*shape) == 0) != (checked_count(tensor.shape) == 0) ||
        capacity.leaves_gaps(*shape) != tensor.has_gaps()) {
      return false;
    }
    tensor.shape = std::move(*shape);
    tensor.capacity = capacity;
  }
  return true;
}

std::optional<bool> ElasticPlan::resize_memory(const ConcreteTypes& types) {
  for (const std::size_t index : evaluated_blocks_) {
    MemoryBlock& block = plan_->blocks[index];
    block.constant = types.elements(block.evaluated);
    block.bytes = block.constant->byte_size();
  }
  bool has_outgrown = false;
  std::size_t last_slot = no_index;
  std::size_t last_bytes = 0;
  for (const std::size_t index : tensors_) {
    const PlannedTensor& tensor = plan_->tensors[index];
    if (tensor.block == no_index) {
      continue;
    }
    const std::size_t bytes = tensor.bytes();
    if (bytes > largest_allocation(tensor.place)) {
      return std::nullopt;
    }
    if (tensor.slot == no_index) {
      MemoryBlock& block = plan_->blocks[tensor.block];
      block.bytes = block.tensor == index ? bytes : block.bytes;
      continue;
    }
    // A kernel is promised that an output which takes an input's memory has the same size.
    if (tensor.slot == last_slot && bytes != last_bytes) {
      return std::nullopt;
    }
    last_slot = tensor.slot;
    last_bytes = bytes;
    if (std::size_t& reserved = plan_->slots[tensor.slot].lifetime.bytes; bytes > reserved) {
      reserved = within_largest_allocation(tensor.place, bytes, slot_bytes_for(bytes));
      has_outgrown = true;
    }
  }
  return has_outgrown;
}

}  // namespace tenon
