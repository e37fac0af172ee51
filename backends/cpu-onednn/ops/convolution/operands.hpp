// How a convolution, fused or not, takes its input and its addend, and stores its output.
#pragma once

#include <cstddef>

#include "int8/layout.hpp"
#include "layouts/image_operands.hpp"
#include "layouts/narrowed.hpp"
#include "ops/convolution/direct.hpp"
#include "ops/convolution/layer.hpp"

namespace tenon::cpu::convolution {

/// A fusion's first member is the convolution, and it has room for that node's three inputs before this one.
inline constexpr std::size_t addend_input = 3;

/// Asks for the input in the layout that costs least, and notes the choice in the problem.
inline void take_input(const kit::Preparation& preparation, Problem& problem) {
  if (Direct::reads_quantized(problem)) {
    problem.input_type = want_values(preparation, 0);
  } else if (problem.choice.uses_bfloat16() && want_bfloat16(preparation, 0)) {
    problem.input_type = DType::bfloat16;
  } else {
    problem.channels_first =
        !problem.choice.uses_onednn() && Direct::copies_input(problem) && !image_arrives_channels_last(preparation, 0);
    want_image(preparation, 0, !problem.channels_first);
  }
}

/// Likewise for the output and for the addend, if there is one, whose memory it offers for the output.
inline void take_results(const kit::Preparation& preparation, const Recipe& recipe, Problem& problem) {
  if (recipe.stores_bfloat16) {
    problem.output_type = DType::bfloat16;
    make_bfloat16(preparation);
  } else {
    problem.output_type = recipe.output_quantization ? DType::uint8 : DType::float32;
    make_values(preparation, recipe.output_quantization);
  }
  const kit::Tensor addend = preparation.input(addend_input);
  if (!addend) {
    return;
  }
  if (Direct::writes_quantized(problem)) {
    problem.addend_type = want_values(preparation, addend_input);
  } else if (problem.choice.uses_bfloat16() && want_bfloat16(preparation, addend_input)) {
    problem.addend_type = DType::bfloat16;
  } else {
    problem.addend_type = DType::float32;
    want_image(preparation, addend_input);
  }
  if (addend != preparation.input(0) && problem.epilogue.combine == nullptr &&
      problem.addend_type == problem.output_type) {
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
  const auto is_narrow = [](kit::Tensor operand) { return operand && stored_type(operand) == DType::bfloat16; };
  const auto read = [&](kit::Tensor operand) {
    return is_narrow(operand) ? Source(operand.data(), DType::bfloat16) : values_of(operand);
  };
  Operands operands{.input = read(call.input(0)), .weights = weights, .addend = read(call.input(addend_input))};
  operands.input.quantization = quantization.input.value_or(Quantization());
  const kit::Tensor output = call.output();
  operands.output =
      is_narrow(output) ? Target(output.data(), DType::bfloat16) : start_values(output, quantization.output);
  operands.scratch = scratch;
  return operands;
}

}  // namespace tenon::cpu::convolution
