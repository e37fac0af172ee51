// The layout in which a float16 or bfloat16 tensor is stored as dense float32, so that float32 kernels serve it.
// Each of those floats is exactly a number of its type, so a value is the same to all its readers, in whichever layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

extern const tenon_layout widened;

/// Whether this is one of the two 16-bit floats.
inline bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// Whether kernels can see this type as float32.
inline bool is_float32_or_16(DType dtype) { return dtype == DType::float32 || is_half(dtype); }

/// The type of the elements that a kernel sees once it has called `compute_in_float32`.
inline DType computed_type(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

/// A `supports` step: the first input must be float32, float16 or bfloat16.
kit::Refusal refuse_unless_float(kit::Node node);

/// Asks for each input and output of 16-bit floats in the widened layout, and has the outputs rounded after each run.
void compute_in_float32(const kit::Preparation& preparation);
/// The first half of that, for a kernel that only moves elements or rounds its results itself.
void use_widened_layout(const kit::Preparation& preparation);
/// The second half, for a kernel that asks for its own layouts. It stores every such output as floats.
void round_float16_outputs(const kit::Preparation& preparation);

/// Rounds floats to the nearest numbers of a type that `is_half`. `rounded` may be `floats`.
void round_to(DType dtype, const float* floats, float* rounded, std::int64_t count);
inline void round_to_float16(const float* floats, float* rounded, std::int64_t count) {
  round_to(DType::float16, floats, rounded, count);
}

/// Converts elements of such a type at any address.
void widen(DType dtype, const std::byte* halves, float* floats, std::int64_t count);
void narrow(DType dtype, const float* floats, std::byte* halves, std::int64_t count);

/// A copy of a constant of float32 or of 16-bit floats.
std::vector<float> float_constant(kit::Node node, kit::Tensor constant);

}  // namespace tenon::cpu
