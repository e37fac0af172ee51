// Elements of up to 8 bits, packed into bytes with the lowest bits first. One of 6 bits may lie across two bytes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::kit {

inline std::uint8_t load_packed(const std::byte* data, std::int64_t index, int bits) {
  const std::byte* first = data + (index * bits / 8);
  const std::int64_t shift = index * bits % 8;
  const unsigned next = shift + bits > 8 ? std::to_integer<unsigned>(first[1]) : 0;
  return static_cast<std::uint8_t>((((next << 8) | std::to_integer<unsigned>(*first)) >> shift) & ((1U << bits) - 1));
}

/// Reads the element as two's complement.
inline int load_packed_signed(const std::byte* data, std::int64_t index, int bits) {
  const int value = load_packed(data, index, bits);
  return value >= (1 << (bits - 1)) ? value - (1 << bits) : value;
}

/// Stores the lowest bits of `value`. It rewrites whole bytes, so threads must not share one.
inline void store_packed(std::byte* data, std::int64_t index, int bits, unsigned value) {
  const std::int64_t shift = index * bits % 8;
  unsigned shifted = value << shift;
  std::byte* byte = data + (index * bits / 8);
  for (unsigned mask = ((1U << bits) - 1) << shift; mask != 0; mask >>= 8, shifted >>= 8, ++byte) {
    *byte = static_cast<std::byte>((std::to_integer<unsigned>(*byte) & ~mask) | (shifted & mask));
  }
}

}  // namespace tenon::kit
