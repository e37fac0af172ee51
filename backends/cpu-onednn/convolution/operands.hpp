// How a convolution, fused or not, takes its input and its addend.
#pragma once

#include <cstddef>

#include "convolution/direct.hpp"
#include "image_operands.hpp"

namespace tenon::cpu::convolution {

/// A fusion's first member is the convolution, and it has room for that node's three inputs before this one.
inline constexpr std::size_t addend_input = 3;

/// Asks for the input in the layout that costs least, and notes the choice in the problem.
inline void take_input(const kit::Preparation& preparation, Problem& problem) {
  problem.channels_first = Direct::copies_input(problem) && !image_arrives_channels_last(preparation, 0);
  want_image(preparation, 0, !problem.channels_first);
}

/// Asks for the addend, if there is one, in the output's layout, and offers its memory for the output.
inline void take_addend(const kit::Preparation& preparation, const Epilogue& epilogue) {
  const kit::Tensor addend = preparation.input(addend_input);
  if (!addend) {
    return;
  }
  want_image(preparation, addend_input);
  if (addend != preparation.input(0) && !epilogue.adds_late) {
    preparation.allow_in_place(0, addend_input);
  }
}

/// Null if the call has none.
inline const float* addend_of(const kit::Call& call) {
  return call.input(addend_input) ? call.input(addend_input).data<float>() : nullptr;
}

}  // namespace tenon::cpu::convolution
