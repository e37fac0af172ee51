// Reading the small inputs and the attributes that steer an operator: lists, single numbers, axes and types.
#include "shape_inference/rules/tensor/lists.hpp"

#include <numeric>
#include <set>
#include <string>
#include <utility>

namespace tenon::rules {

List::List(const Rule& rule, std::size_t input, std::string_view name) : name_(name) {
  if (rule.rank(input) > 1) {
    invalid("{} must have rank 1, got {}", name, rule.rank(input));
  }
  const std::int64_t count = Rule::number(product(rule.shape(input)));
  size_ = static_cast<std::size_t>(count);
  if (count == 0) {
    values_.emplace();
  } else if (rule.has_values(input)) {
    values_ = rule.values(input);
  } else if (count > most_carried_elements) {
    throw CannotTell{};  // A length that a file merely declares must not cost memory.
  }
}

void List::require_size(std::size_t count, std::string_view purpose) const {
  if (size_ != count) {
    invalid("{} must have {} values, {}, got {}", name_, count, purpose, size_);
  }
}

void require_single(Rule& rule, std::size_t input, std::string_view name) {
  if (rule.has_input(input)) {
    const Dim count = product(rule.shape(input));
    rule.require(equal(count, 1), std::string(name) + " must hold one element, got {}", {count});
  }
}

std::size_t resolve_axis(Rule& rule, std::int64_t rank) {
  const std::int64_t axis = Rule::axis(rule.attributes().integer("axis"), rank);
  rule.resolve("axis", Dim(axis));
  return static_cast<std::size_t>(axis);
}

DType dtype_attribute(const Rule& rule, std::string_view name) {
  const std::int64_t number = rule.attributes().integer(name);
  const std::optional<DType> dtype = dtype_from_number(number);
  if (!dtype) {
    invalid("attribute \"{}\" must be the number of an element type, got {}", name, number);
  }
  return *dtype;
}

Integers axis_set(const Integers& axes, std::int64_t rank) {
  std::set<std::int64_t> set;
  for (const std::int64_t axis : axes) {
    set.insert(Rule::axes({axis}, rank).front());
  }
  return {set.begin(), set.end()};
}

Integers first_axes(std::size_t count) {
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape unknown_shape(Rule& rule, std::size_t rank) {
  Shape shape(rank);
  for (Dim& size : shape) {
    size = rule.unknown();
  }
  return shape;
}

void leave_open(Rule& rule, Shape shape) {
  rule.set_shape(0, std::move(shape));
  throw CannotTell{};
}

}  // namespace tenon::rules
