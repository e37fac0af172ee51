// Compares the magnitudes of a tile's windows, and of a filter's taps.
#include "ops/convolution/winograd_range.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace tenon::cpu::convolution::winograd {
namespace {

/// Trained filters' upper gains are 10 to 30 times their lower ones, which is no sign of an outlier.
constexpr float largest_forgiven_spread = 64;
constexpr float least_tap_share = 1.0F / 4096;
/// These two go with `largest_tile`.
constexpr float largest_filter = 0x1p30F;
constexpr float least_gain = 0x1p-20F;

}  // namespace

void measure_kernels(const float* taps, std::int64_t kernel_taps, std::int64_t width, std::span<ChannelUse> uses) {
  std::vector<float> tap_sums(kernel_taps * width);
  std::vector<float> kernel_sums(uses.size() * width);
  for (std::int64_t channel = 0; channel < std::ssize(uses); ++channel) {
    for (std::int64_t tap = 0; tap < kernel_taps; ++tap, taps += width) {
      float* __restrict const of_tap = &tap_sums[tap * width];
      float* __restrict const of_kernel = &kernel_sums[channel * width];
      for (std::int64_t output = 0; output < width; ++output) {
        const float magnitude = std::abs(taps[output]);
        of_tap[output] += magnitude;
        of_kernel[output] += magnitude;
      }
    }
  }
  for (std::int64_t output = 0; output < width; ++output) {
    float total = 0;
    float least = largest_filter;
    for (std::int64_t tap = 0; tap < kernel_taps; ++tap) {
      total += tap_sums[tap * width + output];
      least = std::min(least, tap_sums[tap * width + output]);
    }
    // Training leaves some filters to decay towards the subnormal numbers, where any of their weights may vanish.
    if (total < 0x1p-80F) {
      continue;
    }
    if (!(total <= largest_filter && least >= least_tap_share * total)) {
      uses.front().most = std::numeric_limits<float>::infinity();
    }
    for (std::int64_t channel = 0; channel < std::ssize(uses); ++channel) {
      const float share = kernel_sums[channel * width + output] / total;
      uses[channel] = {std::min(uses[channel].least, share), std::max(uses[channel].most, share)};
    }
  }
}

void combine_gains(std::span<const ChannelUse> uses, std::span<float> gains) {
  const std::span<float> upper = gains.first(gains.size() / 2);
  const std::span<float> lower = gains.last(upper.size());
  std::ranges::fill(upper, least_gain);
  std::ranges::fill(lower, 1.0F);
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const std::size_t channel = index % upper.size();
    upper[channel] = std::max(upper[channel], uses[index].most);
    lower[channel] = std::min(lower[channel], uses[index].least);
  }
  const float spread = std::reduce(upper.begin(), upper.end()) / std::reduce(lower.begin(), lower.end());
  for (float& gain : lower) {
    gain *= std::min(spread, largest_forgiven_spread);
  }
}

bool is_safe(int side, const InputTile& tile, const float* gains, std::int64_t rows, std::int64_t columns) {
  const int stride = side + 2;
  std::array<float, most_points> pixels;
  const float total = measure_pixels(side, tile, gains, pixels.data());
  float least = largest_tile;
  for (std::int64_t y = 0; y < rows; ++y) {
    const auto column = [&](std::int64_t x) {
      return pixels[y * stride + x] + pixels[(y + 1) * stride + x] + pixels[(y + 2) * stride + x];
    };
    for (std::int64_t x = 0; x < columns; ++x) {
      least = std::min(least, column(x) + column(x + 1) + column(x + 2));
    }
  }
  return holds_fair_share(least, total);
}

}  // namespace tenon::cpu::convolution::winograd
