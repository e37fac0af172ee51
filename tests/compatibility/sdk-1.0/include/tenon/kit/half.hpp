// The two 16-bit floats, as storage types. Conversions round to the nearest value, and ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "tenon/dtype.hpp"

namespace tenon::kit {
namespace detail {

/// Truncates, and sets the last bit if anything was lost. Rounding the result to a narrower type then
/// gives what rounding the double would.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (static_cast<double>(nearest) == value || std::isnan(value)) {
    return nearest;
  }
  const std::uint32_t overshoot = std::abs(static_cast<double>(nearest)) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - overshoot) | 1U);
}

/// Drops the lowest `count` bits, from 1 to 31, rounding ties to even.
constexpr std::uint32_t shift_rounding(std::uint32_t bits, std::uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1U)) >> count;
}

inline constexpr std::uint32_t float_sign = 0x80000000;
inline constexpr std::uint32_t float_infinity = 0x7F800000;

}  // namespace detail

/// IEEE 754 binary16: 5 bits of exponent and 10 of mantissa.
struct Float16 {
  static constexpr DType dtype = DType::float16;

  Float16() = default;
  constexpr explicit Float16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>(((wide & detail::float_sign) >> 16) | narrow(wide & ~detail::float_sign));
  }
  explicit Float16(double value) : Float16(detail::round_to_odd(value)) {}

  constexpr operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude < 0x0400) {
      return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
    }
    const std::uint32_t shifted = magnitude << 13;
    return std::bit_cast<float>(sign | (magnitude >= 0x7C00 ? shifted | detail::float_infinity : shifted + bias_gap));
  }

  std::uint16_t bits;

 private:
  static constexpr std::uint32_t bias_gap = (127U - 15U) << 23;

  static constexpr std::uint32_t narrow(std::uint32_t magnitude) {
    if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) {
      return magnitude > detail::float_infinity ? 0x7E00 : 0x7C00;
    }
    if (magnitude >= std::bit_cast<std::uint32_t>(0x1p-14F)) {
      return detail::shift_rounding(magnitude - bias_gap, 13);
    }
    if (magnitude <= std::bit_cast<std::uint32_t>(0x1p-25F)) {
      return 0;
    }
    const std::uint32_t significand = (magnitude & 0x007FFFFFU) | 0x00800000U;
    return detail::shift_rounding(significand, 126 - (magnitude >> 23));
  }
};

/// The upper half of a float: 8 bits of exponent and 7 of mantissa.
struct BFloat16 {
  static constexpr DType dtype = DType::bfloat16;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & ~detail::float_sign) > detail::float_infinity;
    bits = static_cast<std::uint16_t>(is_nan ? (wide >> 16) | 0x0040U : detail::shift_rounding(wide, 16));
  }
  explicit BFloat16(double value) : BFloat16(detail::round_to_odd(value)) {}

  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

}  // namespace tenon::kit
