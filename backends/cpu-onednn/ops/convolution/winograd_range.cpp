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

void measure_kernels(const float* taps, std::int64_t width, std::span<float> gains) {
  std::vector<float> tap_sums(kernel_taps * width);
  std::vector<float> kernel_sums(width);
  std::vector<std::int32_t> channels_read(width);
  for (float& gain : gains) {
    std::ranges::fill(kernel_sums, 0.0F);
    for (std::int64_t tap = 0; tap < kernel_taps; ++tap, taps += width) {
      float* __restrict const of_tap = &tap_sums[tap * width];
      float* __restrict const of_kernel = kernel_sums.data();
      for (std::int64_t output = 0; output < width; ++output) {
        const float magnitude = std::abs(taps[output]);
        of_tap[output] += magnitude;
        of_kernel[output] += magnitude;
      }
    }
    for (std::int64_t output = 0; output < width; ++output) {
      channels_read[output] += kernel_sums[output] > 0 ? 1 : 0;
    }
    gain = std::reduce(kernel_sums.begin(), kernel_sums.end());
  }
  for (std::int64_t output = 0; output < width; ++output) {
    float total = 0;
    float least = largest_filter;
    for (std::int64_t tap = 0; tap < kernel_taps; ++tap) {
      total += tap_sums[tap * width + output];
      least = std::min(least, tap_sums[tap * width + output]);
    }
    // Training leaves some filters to decay towards the subnormal numbers, where any of their weights may vanish.
    const bool is_dead = total < 0x1p-80F;
    const bool is_dense = least >= least_tap_share * total && 4 * channels_read[output] >= std::ssize(gains);
    if (total > largest_filter || (!is_dense && !is_dead)) {
      gains.front() = std::numeric_limits<float>::infinity();
    }
  }
}

void combine_gains(std::span<const float> panel_gains, std::span<float> gains) {
  std::ranges::fill(gains, std::numeric_limits<float>::min());
  for (std::size_t index = 0; index < panel_gains.size(); ++index) {
    gains[index % gains.size()] += panel_gains[index];
  }
  const float largest = std::ranges::max(gains);
  for (float& gain : gains) {
    gain = std::isinf(gain) ? gain : std::max(gain / largest, least_gain);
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
