// Arithmetic on single wide values. Integers wrap and never trap, and NaN propagates as in NumPy.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "elements.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::reference::math {

/// The type in which sums and products of T are defined for all values.
template <Wide T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

template <Wide T>
bool is_nan(T x) {
  return std::isnan(static_cast<double>(x));
}

template <Wide T>
bool is_negative(T x) {
  return static_cast<double>(x) < 0;
}

template <Wide T>
T plus(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) + static_cast<Wrapping<T>>(y));
}

template <Wide T>
T negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <Wide T>
T times(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) * static_cast<Wrapping<T>>(y));
}

template <Wide T>
T magnitude(T x) {
  return std::signbit(static_cast<double>(x)) ? negated(x) : x;
}

/// Integers round toward zero.
template <Wide T>
T quotient(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (y == 0) {
      kit::invalid("integer division of ", x, " by zero");
    }
    if (is_negative(y) && y == T(-1)) {
      return negated(x);
    }
  }
  return x / y;
}

template <Wide T>
T larger(T x, T y) {
  return x >= y || is_nan(x) ? x : y;
}

template <Wide T>
T smaller(T x, T y) {
  return x <= y || is_nan(x) ? x : y;
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

template <Wide T>
struct Limits {
  T lowest;
  T highest;
};

/// The ends of an integer or bool type, or for a float the infinities. T holds the type's elements.
template <Wide T>
Limits<T> limits_of(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    if (is_float(dtype)) {
      return {-std::numeric_limits<T>::infinity(), std::numeric_limits<T>::infinity()};
    }
  }
  const int value_bits = dtype == DType::boolean ? 1 : bits_of(dtype) - (is_signed(dtype) ? 1 : 0);
  const auto highest = static_cast<T>(std::numeric_limits<std::uint64_t>::max() >> (64 - value_bits));
  return {is_signed(dtype) ? negated(highest) - 1 : 0, highest};
}

}  // namespace tenon::reference::math
