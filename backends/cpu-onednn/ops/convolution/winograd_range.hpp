// Tells where Winograd's algorithm changes nothing but rounding. It mixes all the pixels of a tile and all the taps of
// a kernel, so its errors follow the largest of those, whereas a direct convolution's follow each output's own terms.
#pragma once

#include <cstdint>
#include <span>

#include "ops/convolution/winograd_transforms.hpp"

namespace tenon::cpu::convolution::winograd {

/// How the filters of one panel read an input channel.
struct ChannelUse {
  float gain = 0;           ///< The sum of the weights' magnitudes. Infinite if a filter is huge or ignores a tap.
  bool is_skipped = false;  ///< Whether some filter has only zeros for this channel.
};

/// `taps` has the shape [channels][9][width].
void measure_kernels(const float* taps, std::int64_t width, std::span<ChannelUse> uses);

/// Adds up the gains of several panels, and scales them so that the largest is 1. A gain is infinite if the weights
/// are unsafe on any input. So they are if only some filters read a channel, whose magnitude would vouch for the rest.
void combine_gains(std::span<const ChannelUse> uses, std::span<float> gains);

/// Whether the tile is finite, and each window of its first `rows` x `columns` outputs holds a fair share of its
/// magnitude. A window of zeros does so only in a tile of zeros.
bool is_safe(int side, const InputTile& tile, const float* gains, std::int64_t rows, std::int64_t columns);

}  // namespace tenon::cpu::convolution::winograd
