// The layout in which a quantised float32 image is stored as one byte for each value, with its channels last.
// The coding lies in front of the bytes, so one layout serves every scale and zero point.
#pragma once

#include <cstddef>
#include <optional>

#include "codes/values.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cpu {

extern const tenon_layout coded;

inline bool arrives_coded(const kit::Preparation& preparation, std::size_t input) {
  return preparation.arriving_layout(input) == &coded;
}

/// Asks for an image as it arrives if that is coded, and else as floats with their channels last.
Storage want_values(const kit::Preparation& preparation, std::size_t input);
/// Likewise for the output, which is coded if there is a coding.
void make_values(const kit::Preparation& preparation, std::optional<Coding> coding);

/// An input of a call, in whichever of the two forms. Null if it was omitted.
Source values_of(kit::Tensor input);
/// The output of a call. This writes the coding, so read an input that shares its memory first.
Target start_values(kit::Tensor output, std::optional<Coding> coding);

}  // namespace tenon::cpu
