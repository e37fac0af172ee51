// What follows a convolution's sums while they are still in registers or in the cache.
#pragma once

#include <cstdint>
#include <limits>

#include "elementwise/activation.hpp"

namespace tenon::cpu::convolution {

/// Computes activation(sums + addend), or activation(sums) + addend.
struct Epilogue {
  /// Relu and Clip are these two bounds, which kernels apply in registers.
  bool clamps = false;
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
  /// Any other activation, which `finish` applies.
  Activation activation;
  bool adds_last = false;

  void set_activation(const ActivationMatch& match);

  /// The addend, if kernels are to add it in registers.
  const float* early(const float* addend) const { return adds_last ? nullptr : addend; }
  /// Does what kernels leave undone to a block that they have just stored. The addend has the same stride.
  void finish(float* block, const float* addend, std::int64_t rows, std::int64_t columns, std::int64_t stride) const {
    if (activation || adds_last) {
      finish_block(block, addend, rows, columns, stride);
    }
  }
  void finish_block(float* block, const float* addend, std::int64_t rows, std::int64_t columns,
                    std::int64_t stride) const;
};

/// `pointer + offset`, where a null pointer stands for an operand that is absent.
inline const float* advanced(const float* pointer, std::int64_t offset) {
  return pointer != nullptr ? pointer + offset : nullptr;
}

}  // namespace tenon::cpu::convolution
