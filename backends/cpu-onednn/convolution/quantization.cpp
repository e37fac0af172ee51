// Recognises the QuantizeLinear and DequantizeLinear nodes around a convolution.
#include "convolution/quantization.hpp"

#include <algorithm>
#include <cmath>

#include "elementwise/operation.hpp"

namespace tenon::cpu::convolution {
namespace {

template <typename Element>
std::vector<float> numbers_in(kit::Node node, kit::Tensor constant) {
  const std::span<const Element> elements = node.constant<Element>(constant);
  return {elements.begin(), elements.end()};
}

/// The scale, as `alpha`, and the zero point, as `beta`, of a node of this operator that has one of each.
std::optional<Operation> single_scale(kit::Node node, const char* op) {
  const std::optional<Operation> operation = node.is(op) ? find_operation(node) : std::nullopt;
  // Within these bounds, neither the reciprocal of a step nor 255 steps overflow or lose precision.
  return operation && operation->alpha > 0x1p-100F && operation->alpha < 0x1p100F ? operation : std::nullopt;
}

struct ChannelScales {
  kit::Node node;
  std::vector<float> scales;
  std::vector<float> zero_points;
};

/// The node that dequantises a constant along its first axis, or as a whole, for `conv` alone.
std::optional<ChannelScales> dequantization_of(const kit::Graph& graph, kit::Node conv, kit::Tensor value) {
  const kit::Node node = graph.producer(value);
  if (!node.is("DequantizeLinear") || graph.sole_consumer(value) != conv || !node.input(0).is_constant() ||
      node.integer("block_size") != 0 || !node.input(1).is_constant() ||
      (node.input(1).count() != 1 && node.integer("axis") != 0)) {
    return std::nullopt;
  }
  const auto scales = channel_numbers(node, node.input(1), value.size(0));
  const auto zero_points = channel_numbers(node, node.input(2), value.size(0));
  if (!scales || !zero_points || !std::ranges::all_of(*scales, [](float scale) { return std::isfinite(scale); })) {
    return std::nullopt;
  }
  return ChannelScales{node, *scales, *zero_points};
}

}  // namespace

std::optional<std::vector<float>> channel_numbers(kit::Node node, kit::Tensor operand, std::int64_t channels) {
  if (!operand) {
    return std::vector<float>(channels);
  }
  if (!operand.is_constant() || (operand.count() != 1 && operand.count() != channels)) {
    return std::nullopt;
  }
  std::vector<float> numbers;
  switch (operand.dtype()) {
    case DType::float32: numbers = numbers_in<float>(node, operand); break;
    case DType::int32: numbers = numbers_in<std::int32_t>(node, operand); break;
    case DType::int8: numbers = numbers_in<std::int8_t>(node, operand); break;
    case DType::uint8: numbers = numbers_in<std::uint8_t>(node, operand); break;
    default: return std::nullopt;
  }
  return numbers.size() == 1 ? std::vector<float>(channels, numbers.front()) : numbers;
}

Codings find_codings(const kit::Graph& graph) {
  Codings codings;
  graph.for_each_node([&](kit::Node node) {
    if (const std::optional<Operation> operation = single_scale(node, "DequantizeLinear")) {
      codings.emplace(node.output().raw(),
                      coding_of(node.input(0).dtype(), operation->alpha, static_cast<std::int32_t>(operation->beta)));
    }
  });
  return codings;
}

std::optional<Recipe> match_dequantized_weights(const kit::Graph& graph, const Codings& codings,
                                                std::vector<kit::Node>& members) {
  const kit::Node conv = members.front();
  const std::optional<ChannelScales> weights = dequantization_of(graph, conv, conv.input(1));
  if (!conv.is("Conv") || conv.output().dtype() != DType::float32 || !weights ||
      !is_code(weights->node.input(0).dtype())) {
    return std::nullopt;
  }
  const std::optional<ChannelScales> codes =
      conv.input(2) ? dequantization_of(graph, conv, conv.input(2)) : std::nullopt;
  std::optional<std::vector<float>> bias =
      codes ? channel_numbers(codes->node, codes->node.input(0), conv.input(1).size(0))
            : channel_numbers(conv, conv.input(2), conv.input(1).size(0));
  if (!bias) {
    return std::nullopt;
  }
  QuantizedWeights quantized{members.size(), 0, weights->zero_points};
  if (const auto coding = codings.find(conv.input(0).raw()); coding != codings.end()) {
    quantized.input_coding = coding->second;
  }
  members.push_back(weights->node);
  if (codes) {
    members.push_back(codes->node);
    for (std::size_t channel = 0; channel < bias->size(); ++channel) {
      (*bias)[channel] = ((*bias)[channel] - codes->zero_points[channel]) * codes->scales[channel];
    }
  }
  return Recipe{quantized, {weights->scales, *bias}};
}

std::optional<RoundingMatch> match_rounding(const kit::Graph& graph, kit::Tensor value) {
  const kit::Node quantize = graph.sole_consumer(value);
  const std::optional<Operation> to = single_scale(quantize, "QuantizeLinear");
  if (!to) {
    return std::nullopt;
  }
  const kit::Node dequantize = graph.sole_consumer(quantize.output());
  const std::optional<Operation> from = single_scale(dequantize, "DequantizeLinear");
  if (!from || from->alpha != to->alpha || from->beta != to->beta) {
    return std::nullopt;
  }
  const Coding coding = coding_of(quantize.output().dtype(), to->alpha, static_cast<std::int32_t>(to->beta));
  return RoundingMatch{quantize, dequantize, coding};
}

}  // namespace tenon::cpu::convolution
