// The 8-, 6- and 4-bit floats: conversions between their encodings and double.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tenon/dtype.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::kit {

/// A format with a sign, an exponent and a mantissa, which differ in how they encode infinity and NaN.
class SmallFloat {
 public:
  /// For the four float8 types with a mantissa, the two float6 types and float4_e2m1. Any other type fails.
  static constexpr SmallFloat of(DType dtype) {
    switch (dtype) {
      case DType::float8_e4m3fn: return {4, 3, 7, Specials::nan_at_top};
      case DType::float8_e4m3fnuz: return {4, 3, 8, Specials::nan_at_negative_zero};
      case DType::float8_e5m2: return {5, 2, 15, Specials::infinity_and_nan};
      case DType::float8_e5m2fnuz: return {5, 2, 16, Specials::nan_at_negative_zero};
      case DType::float6_e2m3: return {2, 3, 1, Specials::none};
      case DType::float6_e3m2: return {3, 2, 3, Specials::none};
      case DType::float4_e2m1: return {2, 1, 1, Specials::none};
      default: failed(dtype, " is no small float with a mantissa");
    }
  }

  double decode(std::uint8_t code) const {
    const unsigned magnitude = code & (sign_bit() - 1);
    const double sign = (code & sign_bit()) != 0 ? -1 : 1;
    if (specials_ == Specials::infinity_and_nan && magnitude == largest() + 1) {
      return sign * std::numeric_limits<double>::infinity();
    }
    if (magnitude > largest() || (specials_ == Specials::nan_at_negative_zero && code == sign_bit())) {
      return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
    }
    const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits_), 1);
    const int significand = static_cast<int>(magnitude) - ((exponent - 1) << mantissa_bits_);
    return sign * std::ldexp(significand, exponent - bias_ - mantissa_bits_);
  }

  /// Rounds to the nearest value, and ties to even. What is too large becomes the largest finite value if
  /// `saturate` is set or the format has nothing else, and otherwise infinity or NaN.
  std::uint8_t encode(double value, bool saturate) const {
    const unsigned sign = std::signbit(value) ? sign_bit() : 0;
    if (std::isnan(value)) {
      return nan(sign);
    }
    const double bounded = std::min(std::abs(value), 0x1p32);
    const int exponent = std::max(std::ilogb(bounded), 1 - bias_);
    const auto significand = static_cast<unsigned>(std::nearbyint(std::ldexp(bounded, mantissa_bits_ - exponent)));
    unsigned magnitude = (static_cast<unsigned>(exponent + bias_ - 1) << mantissa_bits_) + significand;
    if (magnitude > largest()) {
      if (saturate || specials_ == Specials::none) {
        magnitude = largest();
      } else if (specials_ == Specials::infinity_and_nan) {
        magnitude = largest() + 1;
      } else {
        return nan(sign);
      }
    }
    const bool has_sign = magnitude != 0 || specials_ != Specials::nan_at_negative_zero;
    return static_cast<std::uint8_t>(has_sign ? sign | magnitude : 0);
  }

 private:
  enum class Specials : std::uint8_t {
    infinity_and_nan,      ///< As in IEEE 754.
    nan_at_top,            ///< The largest magnitude is NaN.
    nan_at_negative_zero,  ///< There is one zero.
    none,
  };

  constexpr SmallFloat(int exponent_width, int mantissa_width, int exponent_bias, Specials special_values)
      : exponent_bits_(exponent_width),
        mantissa_bits_(mantissa_width),
        bias_(exponent_bias),
        specials_(special_values) {}

  constexpr unsigned sign_bit() const { return 1U << (exponent_bits_ + mantissa_bits_); }

  /// The encoding of the largest finite value.
  constexpr unsigned largest() const {
    switch (specials_) {
      case Specials::infinity_and_nan: return sign_bit() - (1U << mantissa_bits_) - 1;
      case Specials::nan_at_top: return sign_bit() - 2;
      default: return sign_bit() - 1;
    }
  }

  /// A format with no NaN gives a zero.
  constexpr std::uint8_t nan(unsigned sign) const {
    const bool at_top = specials_ == Specials::infinity_and_nan || specials_ == Specials::nan_at_top;
    return static_cast<std::uint8_t>(at_top ? sign | (sign_bit() - 1) : sign_bit());
  }

  int exponent_bits_;
  int mantissa_bits_;
  int bias_;
  Specials specials_;
};

/// float8_e8m0: the powers of two from 2^-127 to 2^127, and NaN.
struct PowerOfTwo {
  enum class Rounding : std::uint8_t { up, down, nearest };

  static double decode(std::uint8_t code) {
    return code == nan ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, code - bias);
  }

  /// Ignores the sign, and rounds ties up. Out of range, it gives the nearer end if `saturate` is set, else NaN.
  static std::uint8_t encode(double value, Rounding rounding, bool saturate) {
    const double magnitude = std::abs(value);
    const double bounded = std::clamp(magnitude, 0x1p-127, 0x1p127);
    if (std::isnan(value) || (bounded != magnitude && !saturate)) {
      return nan;
    }
    const int exponent = std::ilogb(bounded);
    const double significand = std::ldexp(bounded, -exponent);
    const bool goes_up =
        rounding == Rounding::up ? significand > 1 : rounding == Rounding::nearest && significand >= 1.5;
    return static_cast<std::uint8_t>(exponent + bias + (goes_up ? 1 : 0));
  }

 private:
  static constexpr int bias = 127;
  static constexpr std::uint8_t nan = 0xFF;
};

}  // namespace tenon::kit
