// Reads the scales and zero points of quantised convolutions.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "convolution/layer.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu::convolution {

/// A number for each channel, from a constant of float32 or integers that has one in all or one for each. An omitted
/// operand gives zeros.
std::optional<std::vector<float>> channel_numbers(kit::Node node, kit::Tensor operand, std::int64_t channels);

/// The values that are dequantised from 8 bits with one scale.
using Codings = std::unordered_map<const tenon_tensor*, Coding>;
Codings find_codings(const kit::Graph& graph);

/// If the Conv's weights are dequantised constants, adds the nodes that dequantise them and the bias to `members`,
/// which start with the Conv, and gives the recipe that computes the same.
std::optional<Recipe> match_dequantized_weights(const kit::Graph& graph, const Codings& codings,
                                                std::vector<kit::Node>& members);

struct RoundingMatch {
  kit::Node quantize;
  kit::Node dequantize;
  Coding coding;
};

/// A QuantizeLinear that alone reads `value`, and the DequantizeLinear that undoes it.
std::optional<RoundingMatch> match_rounding(const kit::Graph& graph, kit::Tensor value);

}  // namespace tenon::cpu::convolution
