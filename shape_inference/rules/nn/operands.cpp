// Requirements that many neural-network operators put on their operands and attributes.
#include "shape_inference/rules/nn/operands.hpp"

namespace tenon::rules {
namespace {

void check_range(std::string_view name, std::int64_t value, std::int64_t least) {
  if (value < least) {
    invalid("{} must be at least {}, got {}", name, least, value);
  }
  if (value > largest_size) {
    invalid("{} must be at most {}, got {}", name, largest_size, value);
  }
}

}  // namespace

void require_shape(Rule& rule, std::string_view what, std::size_t input, const Shape& expected) {
  if (!rule.has_input(input)) {
    return;
  }
  const Shape& shape = rule.require_rank(what, input, std::ssize(expected));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != expected[axis]) {
      rule.require(equal(shape[axis], expected[axis]),
                   fmt::format("axis {} of {} must have size {{}}, got {{}}", axis, what),
                   {expected[axis], shape[axis]});
    }
  }
}

void require_one_or_per_channel(Rule& rule, std::string_view what, std::size_t input, const Dim& channels) {
  if (!rule.has_input(input)) {
    return;
  }
  const Dim count = product(rule.shape(input));
  if (channels == 1) {
    rule.require(equal(count, 1), fmt::format("{} must have 1 element, got {{}}", what), {count});
  } else {
    rule.require(either(equal(count, 1), equal(count, channels)),
                 fmt::format("{} must have 1 or {{}} elements, got {{}}", what), {channels, count});
  }
}

Dim divide_exactly(Rule& rule, std::string_view what, const Dim& whole, std::string_view parts_name, const Dim& parts) {
  rule.require_at_least(parts_name, parts, 1);
  rule.require(equal(modulo(whole, parts), 0),
               fmt::format("{} must be a multiple of {}, got {{}} and {{}}", what, parts_name), {whole, parts});
  return floor_divide(whole, parts);
}

std::int64_t positive_attribute(const Rule& rule, std::string_view name) {
  const std::int64_t value = rule.attributes().integer(name);
  check_range(name, value, 1);
  return value;
}

Integers list_attribute(const Rule& rule, std::string_view name, std::size_t count, std::int64_t least) {
  Integers values = rule.attributes().has(name) ? rule.attributes().integers(name) : Integers{};
  if (values.empty()) {
    values.assign(count, least);
  }
  if (values.size() != count) {
    invalid("{} must have {} values, got {}", name, count, values.size());
  }
  for (const std::int64_t value : values) {
    check_range(name, value, least);
  }
  return values;
}

DType float_type_attribute(const Rule& rule, std::string_view name) {
  const std::int64_t number = rule.attributes().integer(name);
  const DType dtype = dtype_from_number(number).value_or(DType::none);
  if (!is_float(dtype) || bits_of(dtype) < 16) {
    invalid("{} must name a floating-point type of 16 bits or more, got {}", name, number);
  }
  return dtype;
}

Shape listed_sizes(Rule& rule, std::string_view what, std::size_t input, std::size_t count) {
  if (rule.has_shape(input)) {
    require_shape(rule, what, input, {static_cast<std::int64_t>(count)});
  }
  Shape sizes;
  if (rule.has_values(input)) {
    sizes = rule.values(input);
    for (const Dim& size : sizes) {
      rule.require_at_least(what, size, 0);
    }
  }
  while (sizes.size() < count) {
    sizes.push_back(rule.unknown());
  }
  return sizes;
}

Shape image_shape(const Dim& batch, const Dim& channels, const Shape& spatial) {
  Shape shape{batch, channels};
  shape.insert(shape.end(), spatial.begin(), spatial.end());
  return shape;
}

}  // namespace tenon::rules
