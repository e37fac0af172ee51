// The layout in which a float16 tensor is stored as dense float32, so that float32 kernels serve float16 models.
// Values stay widened from one such kernel to the next, and are rounded when anyone else reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

extern const tenon_layout widened;

/// Whether kernels can see this type as float32.
inline bool is_real(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

/// The type of the elements that a kernel sees once it has called `compute_in_float32`.
inline DType computed_type(DType dtype) { return dtype == DType::float16 ? DType::float32 : dtype; }

/// A `supports` step: the first input must be float32 or float16.
kit::Refusal refuse_unless_real(kit::Node node);

/// Asks for each float16 input and output in the widened layout.
void compute_in_float32(const kit::Preparation& preparation);

/// Converts float16 elements at any address.
void widen(const std::byte* halves, float* floats, std::int64_t count);
void narrow(const float* floats, std::byte* halves, std::int64_t count);

/// A copy of a float32 or float16 constant.
std::vector<float> real_constant(kit::Node node, kit::Tensor constant);

}  // namespace tenon::cpu
