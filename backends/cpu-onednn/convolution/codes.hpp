// Quantised activations. Between kernels they stay floats: multiples of a step, which convert to integers exactly.
#pragma once

#include <cstdint>

#include "elementwise/activation.hpp"

namespace tenon::cpu::convolution {

/// QuantizeLinear and then DequantizeLinear: rounds to one of 256 multiples of `step`, from `lowest * step` up.
Activation rounding_to_codes(float step, float lowest);

/// Stores an even number of multiples of `step` as their factors, two int16 to a word.
void pair_codes(const float* values, std::int64_t count, float step, float* words);

}  // namespace tenon::cpu::convolution
