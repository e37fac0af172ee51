// Elements of 2, 4 or 8 bits, packed into bytes with the lowest bits first.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::kit {

inline std::uint8_t load_packed(const std::byte* data, std::int64_t index, int bits) {
  const std::int64_t bit = index * bits;
  return static_cast<std::uint8_t>((std::to_integer<unsigned>(data[bit / 8]) >> (bit % 8)) & ((1U << bits) - 1));
}

/// Reads the element as two's complement.
inline int load_packed_signed(const std::byte* data, std::int64_t index, int bits) {
  const int code = load_packed(data, index, bits);
  return code >= (1 << (bits - 1)) ? code - (1 << bits) : code;
}

/// Stores the lowest bits of `code`. It rewrites the whole byte, so threads must not share one.
inline void store_packed(std::byte* data, std::int64_t index, int bits, unsigned code) {
  const std::int64_t bit = index * bits;
  const unsigned mask = ((1U << bits) - 1) << (bit % 8);
  std::byte& byte = data[bit / 8];
  byte = static_cast<std::byte>((std::to_integer<unsigned>(byte) & ~mask) | ((code << (bit % 8)) & mask));
}

}  // namespace tenon::kit
