// The kernels that quantize, and those that compute on quantized activations without storing them as floats.
#pragma once

#include <memory>
#include <optional>

#include "int8/values.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

void add_dynamic_quantize_kernel(kit::Registry& registry);

/// MatMulInteger or QLinearMatMul of any 8-bit operands, with one scale and zero point for each.
std::unique_ptr<kit::Kernel> create_integer_matmul();
/// The same as a fusion of two inputs. They and the output are integers, or floats that it rounds to these parameters.
kit::KernelSteps quantized_matmul_steps(Quantization left, Quantization right, std::optional<Quantization> result);

/// MaxPool of int8 or uint8.
std::unique_ptr<kit::Prepared> prepare_integer_max_pool(const kit::Preparation& preparation);

// Each of these is a fusion of one node with the QuantizeLinear and DequantizeLinear after it, and makes the quantized
// layout.

/// MaxPool of an input in that layout.
kit::KernelSteps quantized_max_pool_steps(Quantization quantization);
/// Concat along the channels, of inputs in that layout or any other.
kit::KernelSteps quantized_concat_steps(Quantization quantization);

}  // namespace tenon::cpu
