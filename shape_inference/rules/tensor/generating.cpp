// Rules of the operators that make a tensor from a few numbers.
#include <cmath>
#include <optional>
#include <utility>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

/// Truncates a number that is to be a size.
Dim size_from_real(std::string_view what, double value) {
  if (!(std::abs(value) <= static_cast<double>(largest_size))) {
    invalid("{} is no size: {}", what, value);
  }
  return static_cast<std::int64_t>(value);
}

void real_range(Rule& rule) {
  const double delta = rule.doubles(2)[0];
  if (delta == 0) {
    invalid("delta must not be 0");
  }
  const double count = std::ceil((rule.doubles(1)[0] - rule.doubles(0)[0]) / delta);
  rule.set_shape(0, {count < 0 ? 0 : size_from_real("the count of elements", count)});
}

void integer_range(Rule& rule) {
  const Dim start = rule.values(0)[0];
  const Dim delta = rule.values(2)[0];
  rule.require(either(at_least(delta, 1), at_most(delta, -1)), "delta must not be 0");
  const Dim count = max(ceil_divide(rule.values(1)[0] - start, delta), 0);
  rule.set_shape(0, {count});
  if (const std::optional<std::int64_t> few = carried_count({count})) {
    std::vector<Dim> contents;
    contents.reserve(static_cast<std::size_t>(*few));
    for (std::int64_t step = 0; step < *few; ++step) {
      contents.push_back(start + (delta * step));
    }
    rule.set_contents(0, std::move(contents));
  }
}

bool is_known(const Rule& rule, std::size_t input) { return rule.has_values(input) || rule.type(input).constant; }

}  // namespace

void constant_of_shape(Rule& rule) {
  const ConstantPtr& value = rule.attributes().tensor("value");
  if (value->count() != 1) {
    invalid("value must hold one element, got {}", value->count());
  }
  rule.set_dtype(0, value->dtype());
  const List sizes(rule, 0, "shape");
  Shape output;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    output.push_back(sizes.is_known() ? sizes[axis] : rule.unknown());
    rule.require_at_least("each size in shape", output.back(), 0);
  }
  const std::optional<std::int64_t> count = carried_count(output);
  rule.set_shape(0, std::move(output));
  if (count && has_integer_elements(*value)) {
    rule.set_contents(0, std::vector<Dim>(static_cast<std::size_t>(*count), value->integers()[0]));
  }
}

void range(Rule& rule) {
  const bool are_known = is_known(rule, 0) && is_known(rule, 1) && is_known(rule, 2);
  if (!are_known) {
    rule.set_shape(0, {rule.unknown()});
  }
  require_single(rule, 0, "start");
  require_single(rule, 1, "limit");
  require_single(rule, 2, "delta");
  if (!are_known) {
    return;
  }
  if (is_float(rule.dtype(0))) {
    real_range(rule);
  } else {
    integer_range(rule);
  }
}

void one_hot(Rule& rule) {
  Shape output = rule.shape(0);
  const auto axis = static_cast<std::int64_t>(resolve_axis(rule, rule.rank(0) + 1));
  require_single(rule, 1, "depth");
  const Dim value_count = product(rule.shape(2));
  rule.require(equal(value_count, 2), "values must hold two elements, off and on, got {}", {value_count});

  Dim depth;
  if (rule.has_values(1)) {
    depth = rule.values(1)[0];
  } else {
    depth = is_known(rule, 1) ? size_from_real("depth", rule.doubles(1)[0]) : rule.unknown();
  }
  rule.require_at_least("depth", depth, 0);
  output.insert(output.begin() + axis, depth);
  rule.set_shape(0, std::move(output));
}

void eye_like(Rule& rule) {
  const DType dtype = rule.attributes().has("dtype") ? dtype_attribute(rule, "dtype") : rule.dtype(0);
  if (dtype == DType::string || dtype == DType::complex64 || dtype == DType::complex128) {
    invalid("dtype must be a real number or bool, got {}", dtype);
  }
  rule.set_dtype(0, dtype);
  rule.set_shape(0, rule.require_rank("input", 0, 2));
}

}  // namespace tenon::rules
