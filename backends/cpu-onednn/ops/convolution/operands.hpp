// How a convolution, fused or not, takes its input and its addend.
#pragma once

#include <cstddef>

#include "int8/layout.hpp"
#include "layouts/image_operands.hpp"
#include "ops/convolution/direct.hpp"

namespace tenon::cpu::convolution {

/// A fusion's first member is the convolution, and it has room for that node's three inputs before this one.
inline constexpr std::size_t addend_input = 3;

/// Asks for the input in the layout that costs least, and notes the choice in the problem.
inline void take_input(const kit::Preparation& preparation, Problem& problem) {
  if (Direct::reads_quantized(problem)) {
    problem.input_type = want_values(preparation, 0);
    return;
  }
  problem.channels_first = Direct::copies_input(problem) && !image_arrives_channels_last(preparation, 0);
  want_image(preparation, 0, !problem.channels_first);
}

/// Asks for the addend, if there is one, and offers its memory for the output.
inline void take_addend(const kit::Preparation& preparation, const Problem& problem) {
  const kit::Tensor addend = preparation.input(addend_input);
  if (!addend) {
    return;
  }
  if (Direct::writes_quantized(problem)) {
    want_values(preparation, addend_input);
  } else {
    want_image(preparation, addend_input);
  }
  if (addend != preparation.input(0) && problem.epilogue.combine == nullptr) {
    preparation.allow_in_place(0, addend_input);
  }
}

/// The parameters of a kernel's input and output, where they are quantized.
struct OperandQuantization {
  std::optional<Quantization> input;
  std::optional<Quantization> output;
};

inline Operands operands_of(const kit::Call& call, const OperandQuantization& quantization, LayerWeights weights,
                            std::byte* scratch) {
  Source input = values_of(call.input(0));
  input.quantization = quantization.input.value_or(Quantization());
  return {input, weights, values_of(call.input(addend_input)), start_values(call.output(), quantization.output),
          scratch};
}

}  // namespace tenon::cpu::convolution
