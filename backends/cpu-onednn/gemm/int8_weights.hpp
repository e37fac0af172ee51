// Weights of 8 bits that meet a left operand of uint8. Their sums are exact in int32.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "gemm/weights.hpp"

namespace tenon::cpu {

/// How the depth of a convolution's weights, which is stored as [channels][taps], meets its left operand.
struct TapOrder {
  std::int64_t taps = 1;
  /// Into how many pieces the left operand is cut. Each holds all the channels of one tap, or of several in turn.
  std::int64_t pieces = 1;
};

/// The matrix is int8 or uint8, and is transposed if it has taps. Each column has a zero point, and a scale unless the
/// results will be int32.
std::unique_ptr<Weights> pack_int8_weights(const ConstantMatrix& matrix, std::span<const float> scales,
                                           std::span<const float> zero_points, TapOrder order = {});

}  // namespace tenon::cpu
