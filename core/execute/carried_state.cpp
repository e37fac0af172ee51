#include "core/execute/carried_state.hpp"

#include <algorithm>

#include "core/execute/model.hpp"
#include "core/execute/transfers.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

/// Throws if no value of the output could ever be fed to the input.
void require_feedable(const ValueInfo& output, const ValueInfo& input) {
  const auto kind_of = [](const ValueInfo& value) {
    const bool has_keys = value.key_dtype != DType::none;
    return fmt::format("a {}{}",
                       value.is_sequence ? "sequence"
                       : has_keys        ? "map"
                                         : "tensor",
                       has_keys ? fmt::format(" with {} keys", value.key_dtype) : "");
  };
  if (kind_of(output) != kind_of(input)) {
    invalid("the output is {}, and the input {}", kind_of(output), kind_of(input));
  }
  if (output.dtype != input.dtype) {
    invalid("the output holds {}, and the input {}", output.dtype, input.dtype);
  }
  if (!output.shape || !input.shape) {
    return;
  }
  if (output.shape->size() != input.shape->size()) {
    invalid("the output has rank {}, and the input {}", output.shape->size(), input.shape->size());
  }
  for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
    const std::optional<std::int64_t>& given = (*output.shape)[axis].number;
    const std::optional<std::int64_t>& wanted = (*input.shape)[axis].number;
    if (given && wanted && given != wanted) {
      invalid("the output has size {} on axis {}, and the input {}", *given, axis, *wanted);
    }
  }
}

const SizeInfo* first_size(const ValueInfo& value) {
  return value.shape && !value.shape->empty() && !value.is_sequence ? &value.shape->front() : nullptr;
}

const Storage& memory_of(const Tensor& tensor) {
  const Storage& storage = *TensorAccess::storage(tensor);
  return storage.is_lease() ? *storage.leased : storage;
}

}  // namespace

CarriedState::CarriedState(const Model& model, const Carry& carry)
    : model_(model), entries_(carry.size()), is_taken_(model.outputs().size()), inputs_(model.inputs().size()) {
  std::vector<const std::string*> source_of(inputs_.size());
  for (const auto& [output, input] : carry) {
    try {
      const Pair pair{model.output_position(output), model.input_position(input)};
      if (const std::string* other = std::exchange(source_of[pair.input], &output)) {
        invalid("output \"{}\" is carried to it already", printable(*other));
      }
      require_feedable(model.outputs()[pair.output], model.inputs()[pair.input]);
      pairs_.push_back(pair);
    } catch (const Error& fault) {
      throw located(fmt::format("cannot carry output \"{}\" to input \"{}\"", printable(output), printable(input)),
                    fault);
    }
  }
  for (std::size_t output = 0; output < is_taken_.size(); ++output) {
    is_taken_[output] = carry.contains(model.outputs()[output].name);
  }
  for (std::size_t index = 0; index < pairs_.size(); ++index) {
    const SizeInfo* size = first_size(model.inputs()[pairs_[index].input]);
    bool& has_batch_axis = entries_[index].has_batch_axis;
    has_batch_axis = size != nullptr && size->number > 0;
    for (std::size_t input = 0; size != nullptr && !size->number && input < inputs_.size(); ++input) {
      const SizeInfo* fed = source_of[input] == nullptr ? first_size(model.inputs()[input]) : nullptr;
      has_batch_axis =
          has_batch_axis || (fed != nullptr && !fed->expression.empty() && fed->expression == size->expression);
    }
  }
}

void CarriedState::refuse_to_return(std::size_t output) const {
  if (takes(output)) {
    invalid("output \"{}\" is carried, and so is not returned; carried() gives a copy",
            printable(model_.outputs()[output].name));
  }
}

const std::vector<bool>& CarriedState::outputs_to_compute(const std::vector<bool>& chosen) {
  is_computed_.clear();
  for (std::size_t output = 0; output < chosen.size(); ++output) {
    is_computed_.push_back(chosen[output] || takes(output));
  }
  if (std::find(is_computed_.begin(), is_computed_.end(), false) == is_computed_.end()) {
    is_computed_.clear();
  }
  return is_computed_;
}

std::span<const Value> CarriedState::begin_call(std::span<const Value> inputs, std::span<const Value> outputs) {
  fed_ = inputs;
  std::ranges::copy(inputs, inputs_.begin());
  for (std::size_t index = 0; index < pairs_.size(); ++index) {
    const auto [output, input] = pairs_[index];
    const ValueInfo& described = model_.inputs()[input];
    const std::string& source = model_.outputs()[output].name;
    Entry& entry = entries_[index];
    if (!outputs[output].is_nothing()) {
      refuse_to_return(output);
    }
    entry.is_fed = !inputs[input].is_nothing();
    if (entry.is_fed) {
      continue;
    }
    if (entry.is_lost) {
      failed("the state that is carried to input \"{}\" was lost with its device: feed it again, or reset the Context",
             printable(described.name));
    }
    if (entry.value.is_nothing() && !described.has_default && !described.is_optional) {
      invalid(
          "input \"{}\" is carried from output \"{}\", but has no value yet: feed it on the first call, and after a "
          "reset",
          printable(described.name), printable(source));
    }
    lend(entry, inputs_[input]);
  }
  return inputs_;
}

void CarriedState::lend(Entry& entry, Value& input) {
  if (!is_leased(entry.value)) {
    input = entry.value;
    return;
  }
  // The run gets a lease of its own, so that it can tell whether it still has a use for the past.
  const Tensor& tensor = entry.value.tensor();
  const Storage& kept = *TensorAccess::storage(tensor);
  TensorAccess::assign(input, tensor.dtype(), tensor.shape(),
                       entry.idle_lease ? std::move(entry.idle_lease) : Storage::lease(kept.leased, kept.spare));
}

void CarriedState::hand_over(const Schedule& schedule, std::span<Value> slots, Workspace& workspace) {
  for (const Pair& pair : pairs_) {
    const ValueId value = schedule.graph().inputs[pair.input];
    if (is_leased(inputs_[pair.input])) {
      TensorAccess::clear(inputs_[pair.input]);
    }
    if (schedule.is_mutated(value) && slots[value].is_tensor()) {
      slots[value] = copy_beside(slots[value].tensor(), workspace);
    }
  }
}

/// A branch of a merged decoder has no cross-attention cache to give, and gives a constant with a batch of 0 instead.
/// The model cannot take that back, so it means that the state is to stay.
bool CarriedState::is_placeholder(std::size_t index, const Value& result) const {
  return entries_[index].has_batch_axis && result.is_tensor() && TensorAccess::storage(result.tensor())->is_constant &&
         result.tensor().shape().size() > 1 && result.tensor().shape().front() == 0;
}

bool CarriedState::take_memory(const Tensor& tensor) {
  const Storage* memory = &memory_of(tensor);
  const auto place = std::ranges::lower_bound(taken_memory_, memory);
  if (place != taken_memory_.end() && *place == memory) {
    return false;
  }
  taken_memory_.insert(place, memory);
  return true;
}

void CarriedState::stage(const Graph& graph, std::span<const Value> slots, std::span<const Value> outputs,
                         Workspace& workspace) {
  for (const std::span<const Value> callers : {fed_, outputs}) {
    for (const Value& value : callers) {
      std::ranges::for_each(tensors_in(value), [&](const Tensor& tensor) { take_memory(tensor); });
    }
  }
  const auto needs_copy = [&](const Tensor& tensor) {
    const Storage& storage = *TensorAccess::storage(tensor);
    // Unless a tensor has text of its own, its strings point into an input's or into the call's.
    return storage.is_constant || (tensor.dtype() == DType::string && storage.text.empty()) || !take_memory(tensor);
  };
  for (std::size_t index = 0; index < pairs_.size(); ++index) {
    Entry& entry = entries_[index];
    const Value& result = slots[graph.outputs[pairs_[index].output]];
    const Value& before = entry.is_fed ? fed_[pairs_[index].input] : entry.value;
    entry.next = is_placeholder(index, result) ? before : result;
    if (const std::vector<Tensor>* parts = TensorAccess::parts(entry.next)) {
      std::vector<Tensor> owned;
      for (const Tensor& part : *parts) {
        owned.push_back(needs_copy(part) ? workspace.clone(part) : part);
      }
      entry.next = TensorAccess::with_parts(entry.next, std::move(owned));
    } else if (entry.next.is_tensor() && needs_copy(entry.next.tensor())) {
      entry.next = copy_beside(entry.next.tensor(), workspace);
    }
  }
  is_staged_ = true;
}

void CarriedState::commit(Workspace& workspace) noexcept {
  for (Entry& entry : entries_) {
    std::swap(entry.value, entry.next);
    entry.idle_lease = nullptr;
    entry.is_lost = false;
    if (!is_leased(entry.value) || !is_leased(entry.next)) {
      continue;
    }
    const std::shared_ptr<Storage>& now = TensorAccess::storage(entry.value.tensor());
    const std::shared_ptr<Storage>& before = TensorAccess::storage(entry.next.tensor());
    if (before->leased == now->leased && before != now && before->spare == now->spare) {
      entry.idle_lease = before;
    } else if (before->spare.size < now->spare.size) {
      workspace.remove_from_pool(*before->leased);  // It was outgrown, and would only lie idle.
    }
  }
}

void CarriedState::roll_back(Workspace& workspace) noexcept {
  ErrorSink ignored;
  if (kit::guard(&ignored, [&] { workspace.undo_log().undo(workspace); }) != TENON_OK) {
    // A device that cannot copy has lost the state. The next call says so, where half of it would give wrong answers.
    workspace.drain();
    clear();
    for (Entry& entry : entries_) {
      entry.is_lost = true;
    }
  }
}

void CarriedState::end_call(Workspace& workspace) noexcept {
  if (is_staged_) {
    commit(workspace);
  } else {
    roll_back(workspace);
  }
  for (Entry& entry : entries_) {
    TensorAccess::clear(entry.next);
  }
  std::ranges::for_each(inputs_, TensorAccess::clear);
  taken_memory_.clear();
  fed_ = {};
  is_staged_ = false;
  workspace.undo_log().clear();
}

void CarriedState::clear() noexcept {
  for (Entry& entry : entries_) {
    TensorAccess::clear(entry.value);
    entry.idle_lease = nullptr;
    entry.is_lost = false;
  }
}

void CarriedState::move_to_host(Workspace& workspace) {
  for (Entry& entry : entries_) {
    if (entry.value.is_tensor() && !entry.value.tensor().is_on_host()) {
      entry.value = dense_host_copy(entry.value, workspace);
      entry.idle_lease = nullptr;
    }
  }
}

Value CarriedState::copy_of(std::size_t input, Workspace& workspace) const {
  const auto pair = std::ranges::find(pairs_, input, &Pair::input);
  if (pair == pairs_.end()) {
    invalid("input \"{}\" is not carried", printable(model_.inputs()[input].name));
  }
  return dense_host_copy(entries_[pair - pairs_.begin()].value, workspace);
}

}  // namespace tenon
