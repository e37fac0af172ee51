// The part of an epilogue that runs on stored blocks.
#include "convolution/epilogue.hpp"

#include <cmath>

namespace tenon::cpu::convolution {

void Epilogue::set_activation(const ActivationMatch& match) {
  const kit::Node node = match.members.front();
  if (node.is("Relu")) {
    clamps = true;
    lowest = 0;
  } else if (node.is("Clip") && !std::isunordered(match.activation.alpha, match.activation.beta)) {
    clamps = true;
    lowest = match.activation.alpha;
    highest = match.activation.beta;
  } else {
    activation = match.activation;
  }
}

void Epilogue::finish_block(float* block, const float* addend, std::int64_t rows, std::int64_t columns,
                            std::int64_t stride) const {
  static const Loop add = float_loop("Add");
  if (columns == stride) {
    columns *= rows;
    rows = 1;
  }
  for (std::int64_t start = 0; start < rows * stride; start += stride) {
    if (activation) {
      activation.apply(block + start, columns);
    }
    if (adds_last) {
      add({{block + start, addend + start}, block + start, columns});
    }
  }
}

}  // namespace tenon::cpu::convolution
