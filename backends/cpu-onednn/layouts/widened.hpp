// The layout in which a float16 tensor is stored as dense float32, so that float32 kernels serve float16 models.
// Each of those floats is exactly a float16 number, so a value is the same to all its readers, in whichever layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

extern const tenon_layout widened;

/// Whether kernels can see this type as float32.
inline bool is_float32_or_16(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

/// The type of the elements that a kernel sees once it has called `compute_in_float32`.
inline DType computed_type(DType dtype) { return dtype == DType::float16 ? DType::float32 : dtype; }

/// A `supports` step: the first input must be float32 or float16.
kit::Refusal refuse_unless_float(kit::Node node);

/// Asks for each float16 input and output in the widened layout, and has the outputs rounded after each run.
void compute_in_float32(const kit::Preparation& preparation);
/// The first half of that, for a kernel that only moves elements or rounds its results itself.
void use_widened_layout(const kit::Preparation& preparation);
/// The second half, for a kernel that asks for its own layouts. It stores every float16 output as floats.
void round_float16_outputs(const kit::Preparation& preparation);

/// Rounds floats to the nearest float16 numbers. `rounded` may be `floats`.
void round_to_float16(const float* floats, float* rounded, std::int64_t count);

/// Converts float16 elements at any address.
void widen(const std::byte* halves, float* floats, std::int64_t count);
void narrow(const float* floats, std::byte* halves, std::int64_t count);

/// A copy of a float32 or float16 constant.
std::vector<float> float_constant(kit::Node node, kit::Tensor constant);

}  // namespace tenon::cpu
