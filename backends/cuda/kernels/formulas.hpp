// The arithmetic of element-wise operators on single numbers.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/elements.hpp"

namespace tenon::cuda {

enum class Formula : std::uint8_t {
  cast,
  where,
  add,
  multiply,
  minimum,
  maximum,
  relu,
  prelu,
  sign,
  subtract,
  divide,
  truncated_remainder,
  floored_remainder,
  negate,
  absolute,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  logical_not,
  equal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  test_nan,
  test_infinity,
  power,
  reciprocal,
  square_root,
  exp,
  log,
  erf,
  sin,
  cos,
  tanh,
  floor,
  ceil,
  round,
  sigmoid,
  swish,
  hard_sigmoid,
  hard_swish,
  leaky_relu,
  thresholded_relu,
  elu,
  selu,
  softplus,
  softsign,
  mish,
  gelu,
  gelu_tanh,
};

TENON_HOST_DEVICE inline bool divides(Formula formula) {
  return formula == Formula::divide || formula == Formula::truncated_remainder || formula == Formula::floored_remainder;
}

TENON_HOST_DEVICE inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
TENON_HOST_DEVICE inline float unit_ramp(float x) { return smaller(larger(x, 0.0F), 1.0F); }
TENON_HOST_DEVICE inline float softplus(float x) { return larger(x, 0.0F) + std::log1p(std::exp(-std::fabs(x))); }

/// The lowest integer divided by -1 would overflow.
TENON_HOST_DEVICE inline std::int64_t remainder_of(std::int64_t x, std::int64_t y) { return y == -1 ? 0 : x % y; }

TENON_HOST_DEVICE inline std::int64_t floored_remainder_of(std::int64_t x, std::int64_t y) {
  const std::int64_t rest = remainder_of(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/// It has the sign of the divisor, even if it is zero.
TENON_HOST_DEVICE inline float floored_remainder_of(float x, float y) {
  const float rest = std::fmod(x, y);
  if (rest == 0) {
    return std::copysign(0.0F, y);
  }
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

/// What reads the same for floats and integers. A comparison gives 0 or 1.
template <typename T>
TENON_HOST_DEVICE T shared_formula(Formula formula, T x, T y) {
  switch (formula) {
    case Formula::add: return plus(x, y);
    case Formula::multiply: return times(x, y);
    case Formula::minimum: return smaller(x, y);
    case Formula::maximum: return larger(x, y);
    case Formula::relu: return larger(x, T{0});
    case Formula::prelu: return x < 0 ? times(x, y) : x;
    case Formula::sign: return x == 0 || is_nan(x) ? x : static_cast<T>(x < 0 ? -1 : 1);
    case Formula::equal: return x == y;
    case Formula::less: return x < y;
    case Formula::less_or_equal: return x <= y;
    case Formula::greater: return x > y;
    case Formula::greater_or_equal: return x >= y;
    default: return x;
  }
}

/// No divisor is 0.
TENON_HOST_DEVICE inline std::int64_t integer_formula(Formula formula, std::int64_t x, std::int64_t y) {
  constexpr std::int64_t one = 1;
  switch (formula) {
    case Formula::subtract: return plus(x, times(y, -one));
    case Formula::divide: return y == -1 ? times(x, y) : x / y;
    case Formula::truncated_remainder: return remainder_of(x, y);
    case Formula::floored_remainder: return floored_remainder_of(x, y);
    case Formula::negate: return times(x, -one);
    case Formula::absolute: return x < 0 ? times(x, -one) : x;
    case Formula::bit_and: return x & y;
    case Formula::bit_or: return x | y;
    case Formula::bit_xor: return x ^ y;
    case Formula::bit_not: return ~x;
    case Formula::logical_not: return x ^ one;
    default: return shared_formula(formula, x, y);
  }
}

/// `alpha` and `beta` are the operator's attributes.
TENON_HOST_DEVICE inline float float_formula(Formula formula, float x, float y, float alpha, float beta) {
  switch (formula) {
    case Formula::subtract: return x - y;
    case Formula::divide: return x / y;
    case Formula::truncated_remainder: return std::fmod(x, y);
    case Formula::floored_remainder: return floored_remainder_of(x, y);
    case Formula::power: return y == 2 ? x * x : std::pow(x, y);
    case Formula::negate: return -x;
    case Formula::absolute: return std::fabs(x);
    case Formula::reciprocal: return 1 / x;
    case Formula::square_root: return std::sqrt(x);
    case Formula::exp: return std::exp(x);
    case Formula::log: return std::log(x);
    case Formula::erf: return std::erf(x);
    case Formula::sin: return std::sin(x);
    case Formula::cos: return std::cos(x);
    case Formula::tanh: return std::tanh(x);
    case Formula::floor: return std::floor(x);
    case Formula::ceil: return std::ceil(x);
    case Formula::round: return std::rint(x);
    case Formula::sigmoid: return sigmoid(x);
    case Formula::swish: return x * sigmoid(alpha * x);
    case Formula::hard_sigmoid: return unit_ramp(alpha * x + beta);
    case Formula::hard_swish: return x * unit_ramp(x / 6 + 0.5F);
    case Formula::leaky_relu: return x < 0 ? alpha * x : x;
    case Formula::thresholded_relu: return x > alpha ? x : 0;
    case Formula::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Formula::selu: return beta * (x < 0 ? alpha * std::expm1(x) : x);
    case Formula::softplus: return softplus(x);
    case Formula::softsign: return x / (1 + std::fabs(x));
    case Formula::mish: return x * std::tanh(softplus(x));
    case Formula::gelu: return 0.5F * x * std::erfc(-0.70710678F * x);
    case Formula::gelu_tanh: return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    default: return shared_formula(formula, x, y);
  }
}

/// `negative` and `positive` are not 0 for the infinities that count.
TENON_HOST_DEVICE inline bool float_test(Formula formula, float x, float y, float negative, float positive) {
  if (formula == Formula::test_infinity) {
    return std::isinf(x) && (x < 0 ? negative : positive) != 0;
  }
  return formula == Formula::test_nan ? is_nan(x) : shared_formula(formula, x, y) != 0;
}

}  // namespace tenon::cuda
