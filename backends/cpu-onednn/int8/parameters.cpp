// Reads the parameters of quantized models.
#include "int8/parameters.hpp"

#include <algorithm>
#include <cmath>

#include "layouts/widened.hpp"
#include "simd/operation.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

template <typename Element>
std::vector<float> numbers_in(kit::Node node, kit::Tensor constant) {
  const std::span<const Element> elements = node.constant<Element>(constant);
  return {elements.begin(), elements.end()};
}

}  // namespace

std::optional<std::vector<float>> constant_numbers(kit::Node node, kit::Tensor constant) {
  switch (constant.dtype()) {
    case DType::bfloat16:
    case DType::float16:
    case DType::float32: return float_constant(node, constant);
    case DType::int32: return numbers_in<std::int32_t>(node, constant);
    case DType::int8: return numbers_in<std::int8_t>(node, constant);
    case DType::uint8: return numbers_in<std::uint8_t>(node, constant);
    default: return std::nullopt;
  }
}

std::optional<std::vector<float>> channel_numbers(kit::Node node, kit::Tensor operand, std::int64_t channels) {
  if (!operand) {
    return std::vector<float>(channels);
  }
  if (!operand.is_constant() ||
      (operand.count() != 1 && (operand.count() != channels || operand.size(-1) != channels))) {
    return std::nullopt;
  }
  const std::optional<std::vector<float>> numbers = constant_numbers(node, operand);
  return numbers && numbers->size() == 1 ? std::vector<float>(channels, numbers->front()) : numbers;
}

std::optional<Quantization> per_tensor_quantization(kit::Node node, const char* op) {
  const std::optional<Operation> operation = node.is(op) ? find_operation(node) : std::nullopt;
  if (!operation || !is_moderate_scale(operation->alpha)) {
    return std::nullopt;
  }
  const DType dtype = (node.is("QuantizeLinear") ? node.output() : node.input(0)).dtype();
  return Quantization{operation->alpha, static_cast<std::int32_t>(operation->beta) + uint8_shift(dtype),
                      uint8_shift(dtype)};
}

kit::Node constant_dequantizer(const kit::Graph& graph, kit::Tensor value) {
  const kit::Node node = value ? kit::private_producer(graph, value) : kit::Node();
  const bool is_constant = node.is("DequantizeLinear") && node.input(0).is_constant() && node.input(0).count() > 0 &&
                           node.input(1).is_constant() && is_float32_or_16(node.input(1).dtype()) &&
                           (!node.input(2) || node.input(2).is_constant());
  return is_constant ? node : kit::Node();
}

std::optional<ChannelQuantization> per_channel_quantization(kit::Node dequantizer, std::int64_t axis) {
  if (!dequantizer || (dequantizer.input(1).count() != 1 &&
                       (dequantizer.integer("axis") != axis || dequantizer.integer("block_size") != 0))) {
    return std::nullopt;
  }
  const std::int64_t channels = dequantizer.input(0).rank() > 0 ? dequantizer.input(0).size(axis) : 1;
  const auto scales = channel_numbers(dequantizer, dequantizer.input(1), channels);
  const auto zero_points = channel_numbers(dequantizer, dequantizer.input(2), channels);
  if (!scales || !zero_points || !std::ranges::all_of(*scales, [](float scale) { return std::isfinite(scale); })) {
    return std::nullopt;
  }
  return ChannelQuantization{*scales, *zero_points};
}

std::optional<std::vector<float>> match_bias(const kit::Graph& graph, kit::Node node, kit::Tensor operand,
                                             std::int64_t channels, std::vector<kit::Node>& members) {
  const kit::Node dequantizer = constant_dequantizer(graph, operand);
  if (!dequantizer || operand.rank() > 1 || operand.count() != channels) {
    return channel_numbers(node, operand, channels);
  }
  const std::optional<ChannelQuantization> parameters = per_channel_quantization(dequantizer, 0);
  std::optional<std::vector<float>> bias = channel_numbers(dequantizer, dequantizer.input(0), channels);
  if (!parameters || !bias) {
    return std::nullopt;
  }
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    (*bias)[channel] = ((*bias)[channel] - parameters->zero_points[channel]) * parameters->scales[channel];
  }
  members.push_back(dequantizer);
  return bias;
}

std::optional<FakeQuantizeMatch> match_fake_quantize(const kit::Graph& graph, kit::Tensor value) {
  const kit::Node quantize = graph.sole_consumer(value);
  const std::optional<Quantization> quantization = per_tensor_quantization(quantize, "QuantizeLinear");
  const kit::Node dequantize = quantization ? graph.sole_consumer(quantize.output()) : kit::Node();
  if (!quantization || per_tensor_quantization(dequantize, "DequantizeLinear") != quantization) {
    return std::nullopt;
  }
  return FakeQuantizeMatch{quantize, dequantize, *quantization};
}

}  // namespace tenon::cpu
