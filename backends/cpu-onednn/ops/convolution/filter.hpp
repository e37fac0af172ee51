// Reads a convolution's weights as the model stores them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "tenon/kit/tensor.hpp"

namespace tenon::cpu::convolution {

/// Fills `row` with the weights of one output channel, as [group inputs][taps].
using Filter = std::function<void(std::int64_t output, std::span<float> row)>;

/// Reads `count` output channels into rows of `length` floats, and zeroes the rest of `rows`.
void read_rows(const Filter& filter, std::int64_t first, std::int64_t count, std::int64_t length,
               std::span<float> rows);

bool is_finite(std::span<const float> weights);

struct StoredWeights {
  const std::byte* data = nullptr;  ///< Floats, int8 or uint8, at any address.
  DType dtype = DType::float32;
  /// A factor for each output channel, from what was folded into the convolution. Empty if there is none.
  std::span<const float> scale;
  /// Likewise, what is first subtracted from each weight.
  std::span<const float> zero_points;
};

/// For Conv's order, [outputs][group inputs][taps].
Filter plain_filter(const StoredWeights& weights);

/// Reads ConvTranspose's [inputs][group outputs][taps] as the filter of a pointwise convolution whose output channels
/// are [groups][taps][group outputs].
Filter transposed_filter(const StoredWeights& weights, kit::Sizes shape, std::int64_t groups);

}  // namespace tenon::cpu::convolution
