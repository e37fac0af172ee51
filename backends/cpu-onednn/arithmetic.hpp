// Rounding of sizes to whole blocks, and what arithmetic is exact.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace tenon::cpu {

inline constexpr std::int64_t cache_line = 64;

template <typename Integer>
constexpr Integer divide_up(Integer count, std::type_identity_t<Integer> block) {
  return (count + block - 1) / block;
}

template <typename Integer>
constexpr Integer round_up(Integer count, std::type_identity_t<Integer> block) {
  return divide_up(count, block) * block;
}

/// Whether multiplying by the reciprocal gives what dividing gives. It does not in general: 41 * (1 / 41.0F) < 1.
inline bool has_exact_reciprocal(float divisor) {
  int exponent = 0;
  return std::abs(std::frexp(divisor, &exponent)) == 0.5F && std::isnormal(1 / divisor);
}

/// An int32 holds the sum of so many products of two 8-bit values, each less its zero point.
inline constexpr std::int64_t most_int8_terms = INT32_MAX / (255 * 255);

}  // namespace tenon::cpu
