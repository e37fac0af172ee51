// Reads the scales and zero points of quantised convolutions.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "convolution/layer.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu::convolution {

inline bool is_code(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }

/// A number for each channel, from a constant of float32 or integers that has one in all or one for each. An omitted
/// operand gives zeros.
std::optional<std::vector<float>> channel_numbers(kit::Node node, kit::Tensor operand, std::int64_t channels);

/// The values that are dequantised from 8 bits with one scale, and their scales. They are listed before anything is
/// fused, since a fusion hides the node that made them.
using Steps = std::unordered_map<const tenon_tensor*, float>;
Steps find_steps(const kit::Graph& graph);

/// If the Conv's weights are dequantised constants, adds the nodes that dequantise them and the bias to `members`,
/// which start with the Conv, and gives the recipe that computes the same.
std::optional<Recipe> match_dequantized_weights(const kit::Graph& graph, const Steps& steps,
                                                std::vector<kit::Node>& members);

/// A QuantizeLinear that alone reads `value`, and the DequantizeLinear that undoes it.
std::optional<ActivationMatch> match_rounding(const kit::Graph& graph, kit::Tensor value);

}  // namespace tenon::cpu::convolution
