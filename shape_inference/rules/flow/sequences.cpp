// Follows the length of a sequence, and the shape that its tensors share.
#include "shape_inference/rules/flow/sequences.hpp"

#include <algorithm>
#include <utility>

namespace tenon::rules {
namespace {

ValueType sequence_of(DType dtype, std::optional<Shape> shape, std::optional<Dim> length) {
  return {.dtype = dtype, .shape = std::move(shape), .is_sequence = true, .length = std::move(length)};
}

ValueType with_member(const ValueType& sequence, const ValueType& tensor) {
  const std::optional<Dim> length = sequence.length ? std::optional(*sequence.length + 1) : std::nullopt;
  return sequence_of(sequence.dtype, shared_shape(sequence, sequence_of(tensor.dtype, tensor.shape, 1)), length);
}

/// `past_last` is 1 where the position may be the end of the sequence, else 0.
void require_position(Rule& rule, std::size_t input, std::int64_t past_last) {
  require_single(rule, "position", input);
  const std::optional<Dim>& length = rule.type(0).length;
  const std::optional<Dim> position = single_value(rule.type(input));
  if (length && position) {
    constexpr std::string_view text = "position {} is out of range for a sequence of {} tensors";
    rule.require(at_least(*position, -*length), text, {*position, *length});
    rule.require(at_most(*position, *length + (past_last - 1)), text, {*position, *length});
  }
}

struct Parts {
  Dim size = varying_size;
  std::optional<Dim> count;
};

Parts parts_of_one_size(Rule& rule, const Dim& whole) {
  if (!rule.has_values(1)) {
    return {};
  }
  const Dim size = rule.values(1).front();
  rule.require_at_least("split", size, 1);
  const Dim divisor = max(size, 1);
  return {proves(equal(modulo(whole, divisor), 0)) ? size : varying_size, ceil_divide(whole, divisor)};
}

/// For a `split` that is a scalar or omitted.
Truth splits_into_ones(const Rule& rule) {
  if (!rule.has_input(1)) {
    return Truth::yes;
  }
  return rule.has_values(1) ? equal(rule.values(1).front(), 1).decide() : Truth::cannot_tell;
}

Parts parts_as_listed(Rule& rule, const Dim& whole) {
  const Dim count = rule.require_rank("a split that is not a scalar", 1, 1).front();
  if (!rule.has_values(1)) {
    return {varying_size, count};
  }
  const std::vector<Dim> sizes = rule.values(1);
  Dim sum = 0;
  for (const Dim& size : sizes) {
    rule.require_at_least("each size in split", size, 0);
    sum = sum + size;
  }
  rule.require_equal("the sum of split and the size of the axis", sum, whole);
  const bool are_alike = !sizes.empty() && std::equal(sizes.begin() + 1, sizes.end(), sizes.begin());
  return {are_alike ? sizes.front() : varying_size, count};
}

}  // namespace

std::optional<Shape> shared_shape(const ValueType& left, const ValueType& right) {
  if (left.length == Dim(0) || right.length == Dim(0)) {
    return left.length == Dim(0) ? right.shape : left.shape;
  }
  if (!left.shape || !right.shape || left.shape->size() != right.shape->size()) {
    return std::nullopt;
  }
  Shape shared = *left.shape;
  for (std::size_t axis = 0; axis < shared.size(); ++axis) {
    if (shared[axis] != (*right.shape)[axis]) {
      shared[axis] = varying_size;
    }
  }
  return shared;
}

ValueType member_type(Rule& rule, const ValueType& sequence) {
  ValueType member = ValueType::tensor(sequence.dtype, sequence.shape);
  for (Dim& size : member.shape ? std::span(*member.shape) : std::span<Dim>()) {
    size = is_varying(size) ? rule.unknown() : size;
  }
  return member;
}

void require_single(Rule& rule, std::string_view what, std::size_t input) {
  if (rule.has_shape(input)) {
    const Dim count = product(rule.shape(input));
    rule.require(equal(count, 1), std::string(what) + " must have one element, got {}", {count});
  }
}

std::optional<Dim> single_value(const ValueType& type) {
  return type.contents && type.contents->size() == 1 ? std::optional(type.contents->front()) : std::nullopt;
}

void sequence_empty(Rule& rule) {
  const std::int64_t number = rule.attributes().integer("dtype");
  const std::optional<DType> dtype = dtype_from_number(number);
  if (!dtype) {
    invalid("dtype {} is not an element type", number);
  }
  rule.set_type(0, sequence_of(*dtype, std::nullopt, 0));
}

void sequence_construct(Rule& rule) {
  ValueType sequence = sequence_of(rule.dtype(0), std::nullopt, 0);
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    sequence = with_member(sequence, rule.type(input));
  }
  rule.set_type(0, std::move(sequence));
}

void sequence_at(Rule& rule) {
  require_position(rule, 1, 0);
  rule.set_type(0, member_type(rule, rule.type(0)));
}

void sequence_insert(Rule& rule) {
  if (rule.has_input(2)) {
    require_position(rule, 2, 1);
  }
  rule.set_type(0, with_member(rule.type(0), rule.type(1)));
}

void sequence_erase(Rule& rule) {
  ValueType sequence = rule.type(0);
  if (rule.has_input(1)) {
    require_position(rule, 1, 0);
  }
  if (sequence.length) {
    rule.require_at_least("the length of the sequence", *sequence.length, 1);
    sequence.length = *sequence.length - 1;
  }
  rule.set_type(0, std::move(sequence));
}

void sequence_length(Rule& rule) {
  rule.set_shape(0, {});
  if (const std::optional<Dim>& length = rule.type(0).length) {
    rule.set_contents(0, {*length});
  }
}

void split_to_sequence(Rule& rule) {
  Shape shape = rule.shape(0);
  const std::int64_t axis = Rule::axis(rule.attributes().integer("axis"), rule.rank(0));
  const auto whole = shape.begin() + axis;
  Parts parts{1, *whole};
  if (rule.has_input(1)) {
    parts = rule.rank(1) == 0 ? parts_of_one_size(rule, *whole) : parts_as_listed(rule, *whole);
  }
  // ONNX ignores keepdims beside `split`, but PyTorch writes `unbind` as a split of 1 with no keepdims.
  const bool may_drop_axis = !rule.attributes().flag("keepdims") && (!rule.has_input(1) || rule.rank(1) == 0);
  const Truth drops_axis = may_drop_axis ? splits_into_ones(rule) : Truth::no;
  if (drops_axis == Truth::yes) {
    shape.erase(whole);
  } else {
    *whole = parts.size;
  }
  const bool knows_rank = drops_axis != Truth::cannot_tell;
  rule.set_type(0, sequence_of(rule.dtype(0), knows_rank ? std::optional(shape) : std::nullopt, parts.count));
}

void concat_from_sequence(Rule& rule) {
  const std::optional<Dim>& length = rule.type(0).length;
  if (length) {
    rule.require_at_least("the length of the sequence", *length, 1);
  }
  const bool adds_axis = rule.attributes().flag("new_axis");
  const std::int64_t axis = Rule::axis(rule.attributes().integer("axis"), rule.rank(0) + (adds_axis ? 1 : 0));
  Shape shape = *member_type(rule, rule.type(0)).shape;
  if (adds_axis) {
    shape.insert(shape.begin() + axis, length ? *length : rule.unknown());
  } else {
    const Dim& part = rule.shape(0)[axis];
    shape[axis] = length && !is_varying(part) ? *length * part : rule.unknown();
  }
  rule.set_shape(0, std::move(shape));
}

}  // namespace tenon::rules
