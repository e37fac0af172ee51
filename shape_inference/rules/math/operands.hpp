// Reading the operands and attributes that many math rules have: single values and element types.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "shape_inference/rule.hpp"
#include "shape_inference/rules/tensor/lists.hpp"

namespace tenon::rules {

/// The one element of an integer input, if it is known yet.
std::optional<Dim> known_element(Rule& rule, std::string_view what, std::size_t input);

/// Whether it is float16, bfloat16, float32 or float64.
constexpr bool is_arithmetic_float(DType dtype) { return is_float(dtype) && bits_of(dtype) >= 16; }
/// Whether it is one of those, or an integer of at least 8 bits.
constexpr bool is_arithmetic(DType dtype) {
  return is_arithmetic_float(dtype) || (is_integer(dtype) && bits_of(dtype) >= 8);
}

}  // namespace tenon::rules
