// Single values and element types, as rules read them.
#include "shape_inference/rules/math/operands.hpp"

#include <string>

namespace tenon::rules {

void require_one_element(Rule& rule, std::string_view what, std::size_t input) {
  if (rule.has_input(input) && rule.has_shape(input)) {
    const Dim count = product(rule.shape(input));
    rule.require(equal(count, 1), std::string(what) + " must have one element, got {}", {count});
  }
}

std::optional<Dim> known_element(Rule& rule, std::string_view what, std::size_t input) {
  require_one_element(rule, what, input);
  if (!rule.has_values(input)) {
    return std::nullopt;
  }
  return rule.values(input).front();
}

DType dtype_attribute(const Rule& rule, std::string_view name) {
  const std::int64_t number = rule.attributes().integer(name);
  const std::optional<DType> dtype = dtype_from_number(number);
  if (!dtype) {
    invalid("{} must be the number of an element type, got {}", name, number);
  }
  return *dtype;
}

}  // namespace tenon::rules
