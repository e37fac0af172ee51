// Makes and prints the types of values.
#include "shape_inference/value_type.hpp"

#include <algorithm>
#include <utility>

#include "shape_inference/fail.hpp"

namespace tenon {

bool has_integer_elements(const Constant& constant) {
  if (constant.dtype() == DType::uint64) {
    const std::vector<std::int64_t> wrapped = constant.integers();
    return std::none_of(wrapped.begin(), wrapped.end(), [](std::int64_t element) { return element < 0; });
  }
  return can_carry_contents(constant.dtype());
}

void require_map_types(DType key_dtype, DType dtype) {
  if (key_dtype != DType::int64 && key_dtype != DType::string) {
    unsupported("the keys of a map must be int64 or string, got {}", key_dtype);
  }
  if (dtype != DType::float32 && dtype != DType::float64 && dtype != DType::int64 && dtype != DType::string) {
    unsupported("the values of a map must be float32, float64, int64 or string, got {}", dtype);
  }
}

ValueType ValueType::tensor(DType dtype, std::optional<Shape> shape) {
  return {.dtype = dtype, .shape = std::move(shape)};
}

ValueType ValueType::of(ConstantPtr constant) {
  ValueType type = tensor(constant->dtype(), Shape(constant->shape().begin(), constant->shape().end()));
  if (constant->count() <= most_carried_elements && has_integer_elements(*constant)) {
    const std::vector<std::int64_t> elements = constant->integers();
    type.contents.emplace(elements.begin(), elements.end());
  }
  type.constant = std::move(constant);
  return type;
}

std::string ValueType::to_string() const {
  std::string sizes = shape ? "" : "...";
  if (shape) {
    for (const Dim& size : *shape) {
      sizes += sizes.empty() ? "" : ", ";
      sizes += is_sequence && size.is_constant() && size.constant() < 0 ? "?" : size.to_string();
    }
  }
  std::string text = has_maps() ? fmt::format("map<{}, {}>", key_dtype, dtype) : fmt::format("{}[{}]", dtype, sizes);
  if (is_sequence) {
    text = fmt::format("sequence<{}>", text);
  }
  return is_optional ? fmt::format("optional<{}>", text) : text;
}

}  // namespace tenon
