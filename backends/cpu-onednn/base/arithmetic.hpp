// Arithmetic on sizes and addresses.
#pragma once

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

/// `pointer + offset`, where a null pointer stands for an operand that is absent.
template <typename Element>
Element* advanced(Element* pointer, std::int64_t offset) {
  return pointer != nullptr ? pointer + offset : nullptr;
}

/// An int32 holds the sum of so many products of two 8-bit values, each less its zero point.
inline constexpr std::int64_t most_int8_terms = INT32_MAX / (255 * 255);

}  // namespace tenon::cpu
