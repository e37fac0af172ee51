// Tells where Winograd's algorithm changes nothing but rounding. It mixes all the pixels of a tile and all the taps of
// a kernel, so its errors follow the largest of those, whereas a direct convolution's follow each output's own terms.
#pragma once

#include <cstdint>
#include <span>

#include "ops/convolution/winograd_transforms.hpp"

namespace tenon::cpu::convolution::winograd {

/// On even data a window holds a quarter of its tile, and a ninth in the corner of a padded image.
inline constexpr float least_window_share = 1.0F / 32;
/// Below this, and within the bounds on filters and gains, no transformed value and no product of two overflows.
inline constexpr float largest_tile = 0x1p60F;

/// The least and the most of its weights' magnitude that any of some filters gives to an input channel.
struct ChannelUse {
  float least = 1;
  float most = 0;  ///< Infinite if a filter is huge or ignores a tap.
};

/// Of the filters of one panel. `taps` has the shape [channels][kernel_taps][width].
void measure_kernels(const float* taps, std::int64_t kernel_taps, std::int64_t width, std::span<ChannelUse> uses);

/// Turns the uses of all panels into two gains for each channel: first every channel's upper one, which bounds the
/// error that it can cause in any filter, and then its lower one, which bounds what it adds to every filter's own
/// terms.
void combine_gains(std::span<const ChannelUse> uses, std::span<float> gains);

/// Whether a window of this magnitude by the lower gains is safe in a tile of that by the upper ones.
inline bool holds_fair_share(float window, float tile) {
  return tile < largest_tile && window >= least_window_share * tile;
}

/// Whether the tile is finite, and each window of its first `rows` x `columns` outputs holds a fair share of its
/// magnitude, for every filter. A window of zeros does so only in a tile of zeros.
bool is_safe(int side, const InputTile& tile, const float* gains, std::int64_t rows, std::int64_t columns);

}  // namespace tenon::cpu::convolution::winograd
