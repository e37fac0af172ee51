// Right operands of 8 bits that meet a left operand of uint8. Their sums are exact in int32.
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

/// The same for as many columns as have parameters, from `first_column` on, of a matrix that is not transposed.
std::unique_ptr<Weights> pack_int8_columns(const ConstantMatrix& matrix, std::int64_t first_column,
                                           std::span<const float> scales, std::span<const float> zero_points);

/// A right operand that is not a constant, with one scale and one zero point.
class Int8Operand final : public Weights {
 public:
  /// Integers, or floats that are rounded to them. The elements of a row, or those of a column, are neighbours.
  struct Matrix {
    Source values;
    std::int64_t row_stride;
    std::int64_t column_stride;
  };

  static std::int64_t workspace_bytes(std::int64_t depth, std::int64_t columns);

  /// Packs the matrix into the workspace, which starts on a cache line.
  Int8Operand(const Matrix& matrix, std::int64_t depth, std::int64_t columns, std::byte* workspace);

  void multiply(const Gemm& gemm, std::int64_t first_column) const override {
    multiply_panels(gemm, panels_, first_column);
  }

 private:
  Panels panels_;
};

}  // namespace tenon::cpu
