// The layouts in which a float32 or float16 tensor is stored as bfloat16, between kernels that multiply in that type.
// Storing a value so rounds it for all its readers, and so does asking for it so.
#pragma once

#include "layouts/channels_last.hpp"

namespace tenon::cpu {

/// In the dense order. `narrowed_channels_last` is NHWC.
extern const tenon_layout narrowed;

/// The layout that holds this tensor as bfloat16. One whose own type is bfloat16 needs no narrowing.
inline const tenon_layout* bfloat16_layout(kit::Tensor tensor, bool with_channels_last) {
  const bool is_bfloat16 = tensor.dtype() == DType::bfloat16;
  if (with_channels_last && layouts_differ(tensor.shape())) {
    return is_bfloat16 ? &channels_last : &narrowed_channels_last;
  }
  return is_bfloat16 ? nullptr : &narrowed;
}

/// The type of the elements that lie in memory, for any layout of this folder.
DType stored_type(DType dtype, const tenon_layout* layout);

/// For an operand of a call.
inline DType stored_type(kit::Tensor operand) { return stored_type(operand.dtype(), operand.layout()); }

inline DType arriving_type(const kit::Preparation& preparation, std::size_t input) {
  return stored_type(preparation.input(input).dtype(), preparation.arriving_layout(input));
}

}  // namespace tenon::cpu
