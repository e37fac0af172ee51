// Reads scales, zero points and biases from constants, and from the QuantizeLinear and DequantizeLinear nodes of a
// QDQ model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "int8/values.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

/// The elements of a constant of floats, int32 or 8-bit integers.
std::optional<std::vector<float>> constant_numbers(kit::Node node, kit::Tensor constant);

/// A number for each channel, from a constant that has one in all or one for each along its last axis. An omitted
/// operand gives zeros.
std::optional<std::vector<float>> channel_numbers(kit::Node node, kit::Tensor operand, std::int64_t channels);

/// Within these bounds, no dequantized value overflows or loses precision.
inline bool is_moderate_scale(float scale) { return scale > 0x1p-100F && scale < 0x1p100F; }

/// The parameters, if the node is this one of the two operators, between float32 and 8 bits, with a constant scale
/// and zero point for the whole tensor.
std::optional<Quantization> per_tensor_quantization(kit::Node node, const char* op);

/// The DequantizeLinear of constants that makes a value for one reader.
kit::Node constant_dequantizer(const kit::Graph& graph, kit::Tensor value);

struct ChannelQuantization {
  std::vector<float> scales;
  std::vector<float> zero_points;
};

/// The parameters of such a node for each index of an axis, if they are finite and vary along no other.
std::optional<ChannelQuantization> per_channel_quantization(kit::Node dequantizer, std::int64_t axis);

/// An operand of the node that is a bias: omitted, constant, or dequantized by a node that is then added to `members`.
std::optional<std::vector<float>> match_bias(const kit::Graph& graph, kit::Node node, kit::Tensor operand,
                                             std::int64_t channels, std::vector<kit::Node>& members);

struct FakeQuantizeMatch {
  kit::Node quantize;
  kit::Node dequantize;
  Quantization quantization;
};

/// A QuantizeLinear that alone reads `value`, and the DequantizeLinear that undoes it.
std::optional<FakeQuantizeMatch> match_fake_quantize(const kit::Graph& graph, kit::Tensor value);

}  // namespace tenon::cpu
