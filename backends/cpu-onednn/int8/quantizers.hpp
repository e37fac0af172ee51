// Finds the QuantizeLinear and DequantizeLinear nodes that a kernel on 8-bit values can absorb. A QDQ model's MatMul
// and a QOperator model's QLinearMatMul look alike through these functions.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "int8/values.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

/// 8-bit integers, or floats that a kernel rounds to them as it reads.
struct QuantizedValue {
  kit::Tensor tensor;
  Quantization quantization;
};

bool is_read_by_matmul(const kit::Graph& graph, kit::Tensor value);

/// The parameters at this input and the next of a node such as QLinearMatMul, if each is one constant number.
std::optional<Quantization> constant_quantization(kit::Node node, std::size_t scale_input);

/// Operand 0 or 1 of a MatMul, a Gemm or a QLinearMatMul, if it has one constant scale and zero point.
std::optional<QuantizedValue> quantized_operand(const kit::Graph& graph, kit::Node matmul, std::size_t operand);

/// Steps back over the node that quantized or dequantized a value with the same parameters, if only the members read
/// that value. The node becomes a member.
bool take_input_quantizer(const kit::Graph& graph, QuantizedValue& value, std::vector<kit::Node>& members);

/// Adds the nodes that quantize the last member's output and dequantize it again, and gives their parameters. A
/// QLinearMatMul quantizes its own. A DequantizeLinear that a matmul reads is left for that one to take, so the output
/// may then be floats or integers.
std::optional<Quantization> take_output_quantizers(const kit::Graph& graph, std::vector<kit::Node>& members);

}  // namespace tenon::cpu
