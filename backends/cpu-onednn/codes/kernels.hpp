// Kernels that move quantised images without storing them as floats. Each is a fusion of one node with the
// QuantizeLinear and DequantizeLinear after it, and makes the coded layout.
#pragma once

#include "codes/values.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

/// MaxPool of a coded input.
kit::KernelSteps coded_pool_steps(Coding coding);

/// Concat along the channels, of inputs that are coded or not.
kit::KernelSteps coded_concat_steps(Coding coding);

}  // namespace tenon::cpu
