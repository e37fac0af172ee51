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

constexpr int kernel_taps = 9;
/// On even data a window holds a quarter of its tile, and a ninth in the corner of a padded image.
constexpr float least_window_share = 1.0F / 32;
constexpr float least_tap_share = 1.0F / 4096;
/// Within these three bounds, no transformed value and no product of two overflows.
constexpr float largest_filter = 0x1p30F;
constexpr float largest_tile = 0x1p60F;
constexpr float least_gain = 0x1p-20F;

}  // namespace

void measure_kernels(const float* taps, std::int64_t width, std::span<ChannelUse> uses) {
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
    const auto sums = kernel_sums.begin() + channel * width;
    uses[channel].gain = std::reduce(sums, sums + width);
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
      uses.front().gain = std::numeric_limits<float>::infinity();
    }
    for (std::int64_t channel = 0; channel < std::ssize(uses); ++channel) {
      uses[channel].is_skipped |= kernel_sums[channel * width + output] == 0;
    }
  }
}

void combine_gains(std::span<const ChannelUse> uses, std::span<float> gains) {
  std::ranges::fill(gains, std::numeric_limits<float>::min());
  for (std::size_t index = 0; index < uses.size(); ++index) {
    gains[index % gains.size()] += uses[index].gain;
  }
  const float largest = std::ranges::max(gains);
  for (float& gain : gains) {
    gain = std::isinf(gain) ? gain : std::max(gain / largest, least_gain);
  }
  for (std::size_t index = 0; index < uses.size(); ++index) {
    if (float& gain = gains[index % gains.size()]; uses[index].is_skipped && gain > least_gain) {
      gain = std::numeric_limits<float>::infinity();
    }
  }
}

bool is_safe(int side, const InputTile& tile, const float* gains, std::int64_t rows, std::int64_t columns) {
  const int stride = side + 2;
  std::array<float, most_points> pixels;
  measure_pixels(side, tile, gains, pixels.data());
  float least = largest_tile;
  for (std::int64_t y = 0; y < rows; ++y) {
    const auto column = [&](std::int64_t x) {
      return pixels[y * stride + x] + pixels[(y + 1) * stride + x] + pixels[(y + 2) * stride + x];
    };
    for (std::int64_t x = 0; x < columns; ++x) {
      least = std::min(least, column(x) + column(x + 1) + column(x + 2));
    }
  }
  const float total = std::reduce(pixels.begin(), pixels.begin() + stride * stride);
  return total < largest_tile && least >= least_window_share * total;
}

}  // namespace tenon::cpu::convolution::winograd
