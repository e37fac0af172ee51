// Rounding of sizes to whole blocks.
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

}  // namespace tenon::cpu
