// The kernels that quantize, or that move quantized images without storing them as floats.
#pragma once

#include "int8/values.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

void add_dynamic_quantize_kernel(kit::Registry& registry);

// Each of these is a fusion of one node with the QuantizeLinear and DequantizeLinear after it, and makes the quantized
// layout.

/// MaxPool of an input in that layout.
kit::KernelSteps quantized_max_pool_steps(Quantization quantization);
/// Concat along the channels, of inputs in that layout or any other.
kit::KernelSteps quantized_concat_steps(Quantization quantization);

}  // namespace tenon::cpu
