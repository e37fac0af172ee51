// Runs the operators on sequences.
#include <algorithm>
#include <utility>

#include "core/execute/flow/operators.hpp"
#include "core/execute/flow/parts.hpp"
#include "core/memory/storage.hpp"
#include "core/ops/definition.hpp"

namespace tenon::flow {
namespace {

/// Only a rule's verdict is wanted here, and the sizes that it gives are thrown away.
class NoSymbols final : public RuleContext {
 public:
  Dim fresh_symbol(Interval range) override { return range.low; }
  bool may_assume(const Condition& /*condition*/) override { return false; }
};

ValueType type_of(const Tensor& tensor) {
  return ValueType::tensor(tensor.dtype(), Shape(tensor.shape().begin(), tensor.shape().end()));
}

/// A sequence takes the shape of its first tensor, which is enough to check an axis.
ValueType type_of(const Value& value, bool with_values) {
  if (value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    return with_values ? ValueType::of(Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data()))
                       : type_of(tensor);
  }
  ValueType type = value.sequence().empty() ? ValueType() : type_of(value.sequence().front());
  type.is_sequence = true;
  type.length = std::ssize(value.sequence());
  return type;
}

const std::vector<Tensor>& sequence_of(const CoreCall& call) { return call.inputs().front().sequence(); }

/// Makes the first input the output. With no other holder nothing is copied, so a Loop appends in linear time.
std::vector<Tensor>& sequence_to_edit(CoreCall& call) {
  call.outputs()[0] = call.take_input(0);
  return TensorAccess::own_sequence(call.outputs()[0]);
}

/// Counted from the front.
std::int64_t position_of(const CoreCall& call, std::size_t input, std::int64_t fallback) {
  const Value* given = find_input(call, input);
  const std::int64_t position = given != nullptr ? single_number(*given, "position") : fallback;
  return position < 0 ? position + std::ssize(sequence_of(call)) : position;
}

Integers part_sizes(const Value* split, std::int64_t whole) {
  if (split != nullptr && !split->tensor().shape().empty()) {
    const Tensor& sizes = split->tensor();
    return Constant::copy_of(sizes.dtype(), sizes.shape(), sizes.data())->integers();
  }
  const std::int64_t size = split != nullptr ? single_number(*split, "split") : 1;
  Integers sizes(static_cast<std::size_t>(whole / size), size);
  if (whole % size != 0) {
    sizes.push_back(whole % size);
  }
  return sizes;
}

}  // namespace

void validate(const CoreCall& call) {
  const Definition& definition = *call.node().definition;
  std::vector<ValueType> types(call.inputs().size());
  std::vector<const ValueType*> inputs(types.size());
  for (std::size_t input = 0; input < types.size(); ++input) {
    if (const Value* value = find_input(call, input)) {
      types[input] = type_of(*value, definition.signature.input(input)->is_read_by_rule);
      inputs[input] = &types[input];
    }
  }
  NoSymbols context;
  RuleResult result;
  Rule rule(inputs, call.node().attributes, context, result);
  try {
    definition.rule(rule);
  } catch (const CannotTell&) {
    failed("the rule cannot tell the shape of actual operands");
  }
}

void run_sequence_construct(CoreCall& call) {
  std::vector<Tensor> tensors;
  for (const Value& input : call.inputs()) {
    tensors.push_back(input.tensor());
  }
  call.outputs()[0] = std::move(tensors);
}

void run_sequence_at(CoreCall& call) {
  validate(call);
  call.outputs()[0] = sequence_of(call)[static_cast<std::size_t>(position_of(call, 1, 0))];
}

void run_sequence_insert(CoreCall& call) {
  validate(call);
  const std::int64_t position = position_of(call, 2, std::ssize(sequence_of(call)));
  std::vector<Tensor>& tensors = sequence_to_edit(call);
  tensors.insert(tensors.begin() + position, call.inputs()[1].tensor());
}

void run_sequence_erase(CoreCall& call) {
  validate(call);
  const std::int64_t position = position_of(call, 1, -1);
  std::vector<Tensor>& tensors = sequence_to_edit(call);
  tensors.erase(tensors.begin() + position);
}

void run_sequence_length(CoreCall& call) {
  call.outputs()[0] = filled<std::int64_t>(call, {}, std::ssize(sequence_of(call)));
}

void run_split_to_sequence(CoreCall& call) {
  validate(call);
  const Attributes& attributes = call.node().attributes;
  const Tensor& whole = call.inputs().front().tensor();
  const auto axis = static_cast<std::size_t>(Rule::axis(attributes.integer("axis"), std::ssize(whole.shape())));
  const Value* split = find_input(call, 1);
  const bool is_into_ones =
      split == nullptr || (split->tensor().shape().empty() && single_number(*split, "split") == 1);
  const bool keeps_axis = !is_into_ones || attributes.flag("keepdims");
  std::vector<Tensor> parts;
  std::int64_t first = 0;
  for (const std::int64_t size : part_sizes(split, whole.shape()[axis])) {
    parts.push_back(keeps_axis ? slice(call, whole, axis, first, size) : pick(call, whole, axis, first));
    first += size;
  }
  call.outputs()[0] = std::move(parts);
}

void run_concat_from_sequence(CoreCall& call) {
  validate(call);
  const Attributes& attributes = call.node().attributes;
  const std::vector<Tensor>& parts = sequence_of(call);
  const bool adds_axis = attributes.flag("new_axis");
  const std::int64_t rank = std::ssize(parts.front().shape()) + (adds_axis ? 1 : 0);
  const auto axis = static_cast<std::size_t>(Rule::axis(attributes.integer("axis"), rank));
  call.outputs()[0] = adds_axis ? stack(call, parts, axis) : concatenate(call, parts, axis);
}

}  // namespace tenon::flow
