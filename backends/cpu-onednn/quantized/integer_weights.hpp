// Weights of 8 bits multiplied by 8-bit inputs. The sums are exact: no pair of products saturates.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "arithmetic.hpp"
#include "matmul/weights.hpp"

namespace tenon::cpu {

/// Rows of input in the form that integer weights take as their left operand. Each holds, in whole words:
/// its values less their zero point as int16; their sum; the same values plus an offset as uint8; and that offset.
struct CentredRows {
  float* words;
  std::int64_t depth;

  static std::int64_t sum_word(std::int64_t depth) { return divide_up<std::int64_t>(depth, 2); }
  static std::int64_t stride(std::int64_t depth) { return sum_word(depth) + divide_up<std::int64_t>(depth, 4) + 2; }
};

/// Fills rows from int8 or uint8 codes.
void centre_codes(const std::uint8_t* codes, bool is_signed, std::uint8_t zero_point, std::int64_t rows,
                  CentredRows target);
/// Fills rows from floats that were dequantised with the scale `step`.
void centre_multiples(const float* values, float step, std::int64_t rows, CentredRows target);

/// The matrix is int8 or uint8, and each column has a scale and a zero point. With no scales, a product writes its sums
/// as int32, and takes no scale, bias or addend.
std::unique_ptr<Weights> pack_integer_weights(const ConstantMatrix& matrix, std::vector<float> scales,
                                              std::vector<std::int32_t> zero_points);

}  // namespace tenon::cpu
