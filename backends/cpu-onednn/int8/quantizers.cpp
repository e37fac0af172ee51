// Follows a matmul's operands and its result through their quantization.
#include "int8/quantizers.hpp"

#include "int8/parameters.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

/// Each operand of a QLinearMatMul comes with a scale and a zero point, and those of the result follow.
constexpr std::size_t inputs_per_operand = 3;

}  // namespace

bool is_read_by_matmul(const kit::Graph& graph, kit::Tensor value) {
  for (std::size_t index = 0; index < graph.consumer_count(value); ++index) {
    if (const kit::Node reader = graph.consumer(value, index); reader.is("MatMul") || reader.is("Gemm")) {
      return true;
    }
  }
  return false;
}

std::optional<Quantization> constant_quantization(kit::Node node, std::size_t scale_input) {
  const std::optional<float> scale = kit::scalar_constant(node, node.input(scale_input));
  const kit::Tensor given = node.input(scale_input + 1);
  const auto zero_point = is_8_bit(given.dtype()) ? channel_numbers(node, given, 1) : std::nullopt;
  if (!scale || !is_moderate_scale(*scale) || !zero_point) {
    return std::nullopt;
  }
  const std::int32_t shift = uint8_shift(given.dtype());
  return Quantization{*scale, static_cast<std::int32_t>(zero_point->front()) + shift, shift};
}

std::optional<QuantizedValue> quantized_operand(const kit::Graph& graph, kit::Node matmul, std::size_t operand) {
  const bool has_parameters = matmul.is("QLinearMatMul");
  const std::size_t input = has_parameters ? operand * inputs_per_operand : operand;
  const std::optional<Quantization> quantization =
      has_parameters ? constant_quantization(matmul, input + 1)
                     : per_tensor_quantization(graph.producer(matmul.input(input)), "DequantizeLinear");
  if (!quantization || (has_parameters && !constant_quantization(matmul, 2 * inputs_per_operand))) {
    return std::nullopt;
  }
  return QuantizedValue{matmul.input(input), *quantization};
}

bool take_input_quantizer(const kit::Graph& graph, QuantizedValue& value, std::vector<kit::Node>& members) {
  const kit::Node node = graph.producer(value.tensor);
  const char* const op = is_8_bit(value.tensor.dtype()) ? "QuantizeLinear" : "DequantizeLinear";
  if (per_tensor_quantization(node, op) != value.quantization || !kit::is_read_only_by(graph, value.tensor, members)) {
    return false;
  }
  // Both operands of a matmul may come from this node.
  kit::enlist(members, node);
  value.tensor = node.input(0);
  return true;
}

std::optional<Quantization> take_output_quantizers(const kit::Graph& graph, std::vector<kit::Node>& members) {
  const kit::Node last = members.back();
  const kit::Node quantize = last.is("QLinearMatMul") ? last : graph.sole_consumer(last.output());
  const std::optional<Quantization> quantization = quantize == last
                                                       ? constant_quantization(last, 2 * inputs_per_operand)
                                                       : per_tensor_quantization(quantize, "QuantizeLinear");
  if (!quantization) {
    return std::nullopt;
  }
  kit::enlist(members, quantize);
  const kit::Node dequantize = graph.sole_consumer(quantize.output());
  if (per_tensor_quantization(dequantize, "DequantizeLinear") == quantization &&
      !is_read_by_matmul(graph, dequantize.output())) {
    members.push_back(dequantize);
  }
  return quantization;
}

}  // namespace tenon::cpu
