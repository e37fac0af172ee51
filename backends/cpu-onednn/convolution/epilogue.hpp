// What follows a convolution's sums while they are still in registers or in the cache.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "codes/values.hpp"
#include "elementwise/activation.hpp"

namespace tenon::cpu::convolution {

/// The members are in running order. Kernels add an addend and clamp in registers, and `finish` does the rest.
struct Epilogue {
  bool clamps = false;
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
  std::vector<Activation> activations;
  /// Whether the addend is added at this point instead.
  bool adds_late = false;
  Loop add = float_loop("Add");
  std::vector<Activation> late_activations;
  /// Set if the last step is a rounding to this coding, or a table that ends with one.
  std::optional<Coding> rounding;

  /// Adds an activation at the end. A Relu or a Clip that comes first becomes the clamp.
  void append(const ActivationMatch& match);

  /// For results that are about to be coded, which rounds them too: drops that step, unless it is a table.
  Coding take_rounding();

  bool needs_finish() const { return adds_late || !activations.empty(); }
  /// The addend, if kernels are to add it in registers.
  const float* early(const float* addend) const { return adds_late ? nullptr : addend; }
  /// Completes a block that a kernel has just stored. The addend has the same stride.
  void finish(float* block, const float* addend, std::int64_t rows, std::int64_t columns, std::int64_t stride) const;
};

/// `pointer + offset`, where a null pointer stands for an operand that is absent.
inline const float* advanced(const float* pointer, std::int64_t offset) {
  return pointer != nullptr ? pointer + offset : nullptr;
}

}  // namespace tenon::cpu::convolution
