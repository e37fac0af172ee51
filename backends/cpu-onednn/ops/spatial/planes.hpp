// Work on whole channels of images, in whichever layout they arrive.
#pragma once

#include <cstdint>

#include "base/windows.hpp"
#include "simd/activation.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cpu::spatial {

/// A plane is the pixels of one channel of one image.
struct Planes {
  /// Takes the first input as it arrives. Declines it if it is empty.
  explicit Planes(const kit::Preparation& preparation);

  /// Planes are summarised in chunks of pixels, which bounds both the rounding error and the memory of a task.
  Range chunk(std::int64_t index) const { return Range{0, pixels}.part(index, chunks); }
  /// The floats of a table of [batch][chunks][channels].
  std::int64_t summary_floats() const { return batch * chunks * channels; }

  std::int64_t batch;
  std::int64_t channels;
  std::int64_t pixels;
  bool channels_last;
  std::int64_t chunks;
};

enum class Summary : std::uint8_t {
  sum,
  maximum,
  /// The sums, and in a second table the sums of squared distances from each chunk's own mean.
  moments,
};

void summarize(kit::Host host, const Planes& planes, Summary summary, const float* input, float* tables);

/// activation((x - centre) * scale + shift), with three numbers for each channel.
struct ChannelMap {
  const float* centre;
  const float* scale;
  const float* shift;
  std::int64_t image_stride;  ///< Zero if all images use the same numbers.
  Activation activation;
};

/// The output has the layout of the input, and may be the input.
void map_channels(kit::Host host, const Planes& planes, const ChannelMap& map, const float* input, float* output);

}  // namespace tenon::cpu::spatial
