#include "core/autodiff/call_entry.hpp"

#include <algorithm>

#include "core/autodiff/backward_call.hpp"
#include "core/eager/cell.hpp"
#include "core/eager/outputs.hpp"
#include "core/ops/gradients/backward.hpp"
#include "tenon/sparse.hpp"

namespace tenon {
namespace {

bool holds_result(const Output& output) { return output.mode == Write::overwrite || output.mode == Write::in_place; }

/// Whether it is a dense tensor whose shape is known now.
bool is_settled(const Array& array) {
  const ArrayState& state = ArrayAccess::state(array);
  return !state.is_deferred && state.storage == StorageKind::dense && state.cell->type->shape;
}

/// Any output that is given may be the input, or borrow the same memory.
bool may_be_changed_by(const Call& call, std::size_t position) {
  const Operand* operand = call.definition.signature.input(position);
  return (operand != nullptr && operand->is_mutated) || std::ranges::any_of(call.outputs, is_given);
}

}  // namespace

CallEntry::CallEntry(const Call& call)
    : TapeEntry(call.inputs),
      device_(ArrayAccess::device(call.session, call.place)),
      definition_(call.definition),
      attributes_(call.attributes),
      opset_(call.opset),
      kept_(call.inputs.size()) {
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    if (may_be_changed_by(call, position)) {
      kept_[position] = kept_snapshot(call.inputs[position]);
    }
  }
}

void CallEntry::keep(std::span<const Array> inputs, std::span<const Output> outputs) {
  plan_ahead(inputs, outputs);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    // What a rule reads is small, and may be on another device.
    if (plan_ && !plan_->reads_array(position) && !definition_.signature.input(position)->is_read_by_rule) {
      kept_[position] = {};
    } else if (!kept_[position]) {
      kept_[position] = kept_snapshot(inputs[position]);
    }
  }
  for (const Output& output : outputs) {
    const bool is_read = !plan_ || plan_->reads_array(kept_.size());
    kept_.push_back(holds_result(output) && is_read ? snapshot(output.array) : Array());
  }
}

void CallEntry::plan_ahead(std::span<const Array> inputs, std::span<const Output> outputs) {
  GivenTypes types(inputs.size() + (2 * outputs.size()));
  std::vector<bool> wanted(inputs.size());
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const Array& input = kept_[position] ? kept_[position] : inputs[position];
    if (!input) {
      continue;
    }
    const bool is_read = definition_.signature.input(position)->is_read_by_rule;
    const ConstantPtr elements = is_read ? known_elements(input) : nullptr;
    if (!is_settled(input) || (is_read && !elements)) {
      return;
    }
    types[position] = is_read ? ValueType::of(elements) : type_of(input);
    wanted[position] = origins()[position].vertex != nullptr;
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Output& output = outputs[position];
    if (output.mode == Write::skip) {
      continue;
    }
    if (!is_settled(output.array)) {
      return;
    }
    const ValueType type = type_of(output.array);
    types[inputs.size() + position] = holds_result(output) ? std::optional(type) : std::nullopt;
    types[inputs.size() + outputs.size() + position] =
        carries_gradient(type.dtype) ? std::optional(type) : std::nullopt;
  }
  try {
    plan_ = backward_plan_for({device_, definition_, attributes_, opset_, wanted}, types);
    types_ = std::move(types);
  } catch (const Error&) {
    return;  // An operator with no gradient is a fault only if a pass reaches it.
  }
}

std::shared_ptr<const BackwardPlan> CallEntry::plan_for(const BackwardStep& step, std::span<const Array> given) const {
  bool is_as_planned = plan_ != nullptr;
  for (std::size_t position = 0; is_as_planned && position < origins().size(); ++position) {
    is_as_planned = step.wanted[position] == (origins()[position].vertex != nullptr);
  }
  for (std::size_t value = kept_.size(); is_as_planned && value < given.size(); ++value) {
    is_as_planned =
        types_[value].has_value() == static_cast<bool>(given[value]) && (!given[value] || is_settled(given[value]));
  }
  if (is_as_planned) {
    return plan_;
  }
  GivenTypes types(given.size());
  for (std::size_t value = 0; value < given.size(); ++value) {
    if (plan_ && value < kept_.size()) {
      types[value] = types_[value];
    } else if (given[value]) {
      types[value] = value < origins().size() ? type_of_input(definition_, value, given[value]) : type_of(given[value]);
    }
  }
  std::shared_ptr<const BackwardPlan> plan =
      backward_plan_for({device_, definition_, attributes_, opset_, step.wanted}, types);
  for (std::size_t value = 0; value < kept_.size(); ++value) {
    if (types[value] && !given[value] && plan->reads_array(value)) {
      failed("the gradient of {} reads an operand for some of its inputs that it does not read for all",
             definition_.name);
    }
  }
  return plan;
}

/// For a pass that is recorded, the kept arrays are tracked again.
std::vector<Array> CallEntry::given_arrays(const BackwardStep& step) const {
  std::vector<Array> given = kept_;
  const std::size_t input_count = origins().size();
  for (std::size_t value = 0; step.is_recorded && value < given.size(); ++value) {
    const Origin origin = value < input_count ? origins()[value] : Origin{step.vertex, value - input_count};
    if (given[value] && origin.vertex && carries_gradient(given[value].dtype())) {
      given[value] = tracked_snapshot(given[value], origin);
    }
  }
  given.insert(given.end(), step.seeds.begin(), step.seeds.end());
  return given;
}

bool CallEntry::gathers_sparse_rows() const {
  if (!definition_.domain.empty() || definition_.name != "Gather") {
    return false;
  }
  const std::shared_ptr<VariableState> variable = origins()[0].vertex->variable();
  if (!variable || variable->storage != StorageKind::row_sparse) {
    return false;
  }
  const std::int64_t axis = attributes_.has("axis") ? attributes_.integer("axis") : 0;
  return Rule::axis(axis, std::ssize((plan_ ? *types_[0] : type_of(kept_[0])).shape.value())) == 0;
}

std::vector<Array> CallEntry::propagate(const BackwardStep& step) const {
  std::vector<Array> given = given_arrays(step);
  if (!step.is_recorded && gathers_sparse_rows()) {
    const Integers shape = plan_ ? constants_of(types_[0]->shape.value()).value() : given[0].shape();
    return {sum_into_rows(shape, step.seeds[0], given[1]), Array()};
  }
  const std::shared_ptr<const BackwardPlan> plan = plan_for(step, given);
  const auto is_plain = [&](const Array& array) { return !array || (is_settled(array) && array.device() == device_); };
  if (!step.is_recorded && !thread_modes().is_deferring && std::ranges::all_of(given, is_plain) &&
      std::ranges::all_of(step.sums, is_plain)) {
    return run_as_one_call(*plan, std::move(given), step.sums, device_, definition_.name);
  }
  std::vector<Array> gradients = follow(*plan, std::move(given), device_);
  for (std::size_t position = 0; position < gradients.size(); ++position) {
    if (gradients[position] && kept_[position]) {
      gradients[position] = gradients[position].to(kept_[position].device());
    }
  }
  return gradients;
}

}  // namespace tenon
