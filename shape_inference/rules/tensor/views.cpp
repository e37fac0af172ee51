// Rules of the operators that read a shape, or give the same memory another one.
#include <algorithm>
#include <utility>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

Shape without(const Shape& shape, const Integers& axes) {
  Shape kept;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      kept.push_back(shape[axis]);
    }
  }
  return kept;
}

Integers axes_that_may_be_one(const Shape& shape) {
  Integers axes = first_axes(shape.size());
  std::erase_if(axes, [&](std::int64_t axis) { return equal(shape[axis], 1).decide() == Truth::no; });
  return axes;
}

void squeeze_every_one(Rule& rule) {
  const Shape& input = rule.shape(0);
  const Integers axes = axes_that_may_be_one(input);
  if (!std::ranges::all_of(axes, [&](std::int64_t axis) { return proves(equal(input[axis], 1)); })) {
    throw CannotTell{};
  }
  set_view(rule, without(input, axes));
}

}  // namespace

void shape_of(Rule& rule) {
  if (!rule.has_shape(0)) {
    leave_open(rule, {rule.unknown()});
  }
  const Shape& input = rule.shape(0);
  const std::int64_t rank = rule.rank(0);
  const auto clamped = [&](std::string_view name) {
    const std::int64_t axis = rule.attributes().integer(name);
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = clamped("start");
  const std::int64_t end = std::max(start, rule.attributes().has("end") ? clamped("end") : rank);
  rule.set_shape(0, {end - start});
  rule.set_contents(0, {input.begin() + start, input.begin() + end});
}

void size_of(Rule& rule) {
  rule.set_shape(0, {});
  rule.set_contents(0, {product(rule.shape(0))});
}

void identity(Rule& rule) { rule.set_type(0, rule.type(0)); }

void flatten(Rule& rule) {
  if (!rule.has_shape(0)) {
    leave_open(rule, unknown_shape(rule, 2));
  }
  const std::span<const Dim> input = rule.shape(0);
  const std::int64_t given = rule.attributes().integer("axis");
  const auto axis = static_cast<std::size_t>(given == rule.rank(0) ? given : Rule::axis(given, rule.rank(0)));
  set_view(rule, {product(input.first(axis)), product(input.subspan(axis))});
}

void squeeze(Rule& rule) {
  const Shape& input = rule.shape(0);
  const std::optional<List> list = rule.has_input(1) ? std::optional(List(rule, 1, "axes")) : std::nullopt;
  if (!list || list->size() == 0) {
    squeeze_every_one(rule);
    return;
  }
  const std::optional<Integers> given = list->numbers();
  if (!given) {
    const Integers candidates = axes_that_may_be_one(input);
    if (candidates.size() == 1) {
      leave_open(rule, without(input, candidates));
    }
    // A longer list may name an axis twice, so its length does not tell the rank.
    if (list->size() > 1 || input.empty()) {
      throw CannotTell{};
    }
    leave_open(rule, unknown_shape(rule, input.size() - 1));
  }
  const Integers axes = axis_set(*given, rule.rank(0));
  for (const std::int64_t axis : axes) {
    rule.require(equal(input[axis], 1), "axis {} must have size 1 to be squeezed, got {}", {axis, input[axis]});
  }
  set_view(rule, without(input, axes));
}

void unsqueeze(Rule& rule) {
  Shape shape = rule.shape(0);
  const List list(rule, 1, "axes");
  const std::size_t rank = shape.size() + list.size();
  const std::optional<Integers> given = list.numbers();
  if (!given) {
    leave_open(rule, product(shape) == 1 ? Shape(rank, 1) : unknown_shape(rule, rank));
  }
  Integers axes = Rule::axes(*given, static_cast<std::int64_t>(rank));
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) {
    shape.insert(shape.begin() + axis, 1);
  }
  set_view(rule, std::move(shape));
}

void bit_cast(Rule& rule) {
  const DType from = rule.dtype(0);
  const DType to = dtype_attribute(rule, "to");
  if (from == DType::string || to == DType::string) {
    invalid("strings have no bits to reinterpret, got {} to {}", from, to);
  }
  if (bits_of(from) != bits_of(to)) {
    invalid("both types must have the same width, got {} of {} bits and {} of {}", from, bits_of(from), to,
            bits_of(to));
  }
  rule.set_dtype(0, to);
  rule.set_shape(0, rule.shape(0));
}

}  // namespace tenon::rules
