// Reads the attributes and constant operands of element-wise nodes.
#include "simd/operation.hpp"

#include <algorithm>

#include "layouts/widened.hpp"
#include "tenon/kit/epilogue.hpp"

namespace tenon::cpu {
namespace {

constexpr auto operators = std::to_array<const char*>({"Abs",
                                                       "Add",
                                                       "And",
                                                       "Cast",
                                                       "Ceil",
                                                       "Clip",
                                                       "Cos",
                                                       "DequantizeLinear",
                                                       "Div",
                                                       "Elu",
                                                       "Equal",
                                                       "Erf",
                                                       "Exp",
                                                       "Floor",
                                                       "Gelu",
                                                       "Greater",
                                                       "GreaterOrEqual",
                                                       "HardSigmoid",
                                                       "HardSwish",
                                                       "IsNaN",
                                                       "LeakyRelu",
                                                       "Less",
                                                       "LessOrEqual",
                                                       "Log",
                                                       "Max",
                                                       "Min",
                                                       "Mish",
                                                       "Mul",
                                                       "Neg",
                                                       "Not",
                                                       "Or",
                                                       "PRelu",
                                                       "Pow",
                                                       "QuantizeLinear",
                                                       "Reciprocal",
                                                       "Relu",
                                                       "Round",
                                                       "Selu",
                                                       "Sigmoid",
                                                       "Sign",
                                                       "Sin",
                                                       "Softplus",
                                                       "Softsign",
                                                       "Sqrt",
                                                       "Sub",
                                                       "Sum",
                                                       "Swish",
                                                       "Tanh",
                                                       "Where",
                                                       "Xor"});

Operation clip(kit::Node node) {
  const auto [kind, lowest, highest] = kit::activation_of(node);
  return kind == kit::Activation::Kind::clip ? Operation{float_loop("Clip"), 1, lowest, highest} : Operation{};
}

Operation power(kit::Node node) {
  const kit::Tensor given = node.input(1);
  std::optional<float> exponent = kit::scalar_constant(node, given);
  if (given.is_constant() && given.dtype() == DType::int64 && given.count() == 1) {
    exponent = static_cast<float>(node.constant<std::int64_t>(given).front());
  }
  if (exponent == 2.0F || exponent == 3.0F) {
    return {float_loop(exponent == 2.0F ? "Square" : "Cube")};
  }
  return is_float32_or_16(given.dtype()) ? Operation{float_loop("Pow"), 2} : Operation{};
}

/// One constant scale and zero point for the whole tensor.
Operation quantization(kit::Node node) {
  const bool quantizes = node.is("QuantizeLinear");
  const DType integer_type = (quantizes ? node.output() : node.input(0)).dtype();
  const DType float_type = (quantizes ? node.input(0) : node.output()).dtype();
  const Loop loop = quantizes ? quantize_loop(integer_type) : dequantize_loop(integer_type);
  const std::optional<float> scale = kit::scalar_constant(node, node.input(1));
  const kit::Tensor zero_point = node.input(2);
  const bool divides_in_float32 =
      node.input(1).dtype() == DType::float32 && (!node.has("precision") || node.integer("precision") <= TENON_FLOAT32);
  if (loop == nullptr || float_type != DType::float32 || !scale || !divides_in_float32 ||
      (zero_point && !zero_point.is_constant())) {
    return {};
  }
  const std::uint8_t byte = zero_point ? node.constant<std::uint8_t>(zero_point).front() : 0;
  return {loop, 1, *scale, static_cast<float>(is_signed(integer_type) ? static_cast<std::int8_t>(byte) : byte)};
}

Operation float_operation(kit::Node node) {
  if (node.is("Clip")) {
    return clip(node);
  }
  if (node.is("Pow")) {
    return power(node);
  }
  if (node.is("Gelu")) {
    return {float_loop(node.text("approximate") == "tanh" ? "GeluTanh" : "Gelu")};
  }
  const auto number = [&](const char* key) { return node.has(key) ? node.real(key) : 0.0F; };
  return {float_loop(node.op()), node.input_count(), number("alpha"), number(node.is("Selu") ? "gamma" : "beta")};
}

Operation any_operation(kit::Node node) {
  const DType first = computed_type(node.input(0).dtype());
  if (node.is("QuantizeLinear") || node.is("DequantizeLinear")) {
    return quantization(node);
  }
  const bool folds = node.is("Sum") || node.is("Max") || node.is("Min");
  if (node.is("Cast") || (folds && node.input_count() == 1)) {
    // By way of float32, a float64 would be rounded twice, and so would an integer that only bfloat16 can hold.
    const DType to = node.output().dtype();
    if (first == DType::float64 ? is_half(to) : to == DType::bfloat16 && bits_of(first) >= 32 && is_integer(first)) {
      return {};
    }
    return {cast_loop(first, computed_type(to))};
  }
  Operation operation = first == DType::float32 ? float_operation(node) : Operation{};
  const bool lacks_bound = node.is("Clip") && (!node.input(1) || !node.input(2));
  if (operation.loop == nullptr && !lacks_bound) {
    const kit::Tensor last = node.input(node.is("Where") ? 2 : 0);
    operation = {typed_loop(node.op(), computed_type(last.dtype())), node.input_count()};
  }
  operation.folds = folds;
  return operation;
}

}  // namespace

std::span<const char* const> elementwise_operators() { return operators; }

std::optional<Operation> find_operation(kit::Node node) {
  if (!node || !node.domain().empty() || std::find(operators.begin(), operators.end(), node.op()) == operators.end()) {
    return std::nullopt;
  }
  const Operation operation = any_operation(node);
  return operation.loop != nullptr ? std::optional(operation) : std::nullopt;
}

}  // namespace tenon::cpu
