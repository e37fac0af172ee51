// An array of any plain type in a team's shared floats.
#pragma once

#include <array>
#include <bit>

#include "kernels/elements.hpp"

namespace tenon::cuda {

/// Each word of the type has an array of its own, so neighbouring lanes use different banks.
template <typename T>
struct SharedArray {
  static constexpr int floats_each = sizeof(T) / sizeof(float);
  using Words = std::array<float, floats_each>;

  TENON_HOST_DEVICE T operator[](int index) const {
    Words words{};
    for (int word = 0; word < floats_each; ++word) {
      words[word] = floats[word * size + index];
    }
    return std::bit_cast<T>(words);
  }

  TENON_HOST_DEVICE void set(int index, T value) const {
    const auto words = std::bit_cast<Words>(value);
    for (int word = 0; word < floats_each; ++word) {
      floats[word * size + index] = words[word];
    }
  }

  float* floats;
  int size;
};

}  // namespace tenon::cuda
