// The element types on which jobs do arithmetic.
#pragma once

#include "kernels/elements.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cuda {

/// What a float becomes when it is stored in a floating-point type.
TENON_HOST_DEVICE inline float stored_as(DType dtype, float value) {
  if (dtype == DType::float16) {
    return widened(to_float16(value));
  }
  return dtype == DType::bfloat16 ? widened(to_bfloat16(value)) : value;
}

/// Refuses a node whose first input a Source cannot read.
inline kit::Refusal require_number(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return is_floating(dtype) || is_integral(dtype) ? "" : kit::message("no arithmetic on ", dtype);
}

}  // namespace tenon::cuda
