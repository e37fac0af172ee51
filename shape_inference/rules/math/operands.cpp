// Single values and element types, as rules read them.
#include "shape_inference/rules/math/operands.hpp"

namespace tenon::rules {

std::optional<Dim> known_element(Rule& rule, std::string_view what, std::size_t input) {
  require_single(rule, input, what);
  if (!rule.has_values(input)) {
    return std::nullopt;
  }
  return rule.values(input).front();
}

}  // namespace tenon::rules
