// Random numbers that follow from a key and an index alone, so any split among threads gives the same ones.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "tenon/kit/call.hpp"
#include "tenon/kit/host_device.hpp"

namespace tenon::kit {

/// Philox4x32-10, by Salmon, Moraes, Dror and Shaw. Take the key from Call::random_key, once per run.
class Random {
 public:
  using Block = std::array<std::uint32_t, 4>;

  constexpr explicit Random(std::uint64_t key) : key_(key) {}

  /// 128 random bits.
  constexpr Block block(std::uint64_t index) const {
    Block words{low(index), high(index), 0, 0};
    std::uint32_t first_key = low(key_);
    std::uint32_t second_key = high(key_);
    for (int round = 0; round < 10; ++round) {
      const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
      const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
      words = {high(second) ^ words[1] ^ first_key, low(second), high(first) ^ words[3] ^ second_key, low(first)};
      first_key += 0x9E3779B9;
      second_key += 0xBB67AE85;
    }
    return words;
  }

  constexpr std::uint64_t bits(std::uint64_t index) const {
    const Block words = block(index);
    return join(words[0], words[1]);
  }

  /// In [0, 1).
  constexpr double uniform(std::uint64_t index) const { return fraction(bits(index)); }

  /// With mean 0 and variance 1, by the Box-Muller transform.
  TENON_HOST_DEVICE double normal(std::uint64_t index) const {
    const Block words = block(index);
    const double radius = std::sqrt(-2 * std::log(1 - fraction(join(words[0], words[1]))));
    return radius * std::cos(2 * std::numbers::pi * fraction(join(words[2], words[3])));
  }

 private:
  static constexpr std::uint32_t low(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
  static constexpr std::uint32_t high(std::uint64_t value) { return low(value >> 32); }
  static constexpr std::uint64_t join(std::uint64_t lower, std::uint64_t upper) { return (upper << 32) | lower; }
  static constexpr double fraction(std::uint64_t value) { return static_cast<double>(value >> 11) * 0x1p-53; }

  std::uint64_t key_;
};

/// The generator for one run of a standard operator. Its attribute `seed` replaces the configured one, and either way
/// each run in a Context draws new numbers.
inline Random generator_for(const Call& call) {
  const Node node = call.node();
  if (!node.has("seed")) {
    return Random(call.random_key());
  }
  const std::uint64_t seed = node.op() == "TrainingDropout" ? static_cast<std::uint64_t>(node.integer("seed"))
                                                            : std::bit_cast<std::uint32_t>(node.real("seed"));
  std::uint64_t& runs = *call.context_state<std::uint64_t>();
  return Random(Random(seed).bits(runs++));
}

}  // namespace tenon::kit
