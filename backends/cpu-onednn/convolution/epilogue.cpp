// The part of an epilogue that runs on stored blocks.
#include "convolution/epilogue.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tenon::cpu::convolution {
namespace {

/// Each step finds this many floats still in the first-level cache.
constexpr std::int64_t piece = 2048;

void finish_run(const Epilogue& epilogue, float* values, const float* addend, std::int64_t count) {
  for (const Activation& activation : epilogue.activations) {
    activation.apply(values, count);
  }
  if (epilogue.adds_late) {
    epilogue.add({{values, addend}, values, count});
  }
  for (const Activation& activation : epilogue.late_activations) {
    activation.apply(values, count);
  }
}

}  // namespace

void Epilogue::append(const ActivationMatch& match) {
  const kit::Node node = match.members.front();
  const bool is_first = !clamps && !needs_finish();
  if (is_first && node.is("Relu")) {
    clamps = true;
    lowest = 0;
  } else if (is_first && node.is("Clip") && !std::isunordered(match.activation.alpha, match.activation.beta)) {
    clamps = true;
    lowest = match.activation.alpha;
    highest = match.activation.beta;
  } else {
    (adds_late ? late_activations : activations).push_back(match.activation);
  }
}

Coding Epilogue::take_rounding() {
  std::vector<Activation>& last = adds_late ? late_activations : activations;
  if (!last.back().table) {
    last.pop_back();
  }
  return std::exchange(rounding, std::nullopt).value_or(Coding());
}

void Epilogue::finish(float* block, const float* addend, std::int64_t rows, std::int64_t columns,
                      std::int64_t stride) const {
  if (!needs_finish()) {
    return;
  }
  if (columns == stride) {
    columns *= rows;
    rows = 1;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; column += piece) {
      const std::int64_t start = row * stride + column;
      finish_run(*this, block + start, advanced(addend, start), std::min(piece, columns - column));
    }
  }
}

}  // namespace tenon::cpu::convolution
