// The layouts in which a float32 tensor whose values are all dequantized is stored as uint8: one NHWC for images, and
// one dense. The scale and the zero point lie in front of the bytes, so these two serve them all.
#pragma once

#include <cstddef>
#include <optional>

#include "int8/values.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cpu {

extern const tenon_layout quantized_dense;

/// Asks for an image as it arrives if that is quantized, and else as NHWC floats. Gives the type of its elements.
DType want_values(const kit::Preparation& preparation, std::size_t input);
/// Likewise for the output, which is quantized if there are parameters.
void make_values(const kit::Preparation& preparation, std::optional<Quantization> quantization);

/// An input of a call, quantized or as floats. Null if it was omitted.
Source values_of(kit::Tensor input);
/// The output of a call. This writes the parameters, so read an input that shares its memory first.
Target start_values(kit::Tensor output, std::optional<Quantization> quantization);

}  // namespace tenon::cpu
