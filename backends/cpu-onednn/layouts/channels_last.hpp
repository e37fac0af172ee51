// NHWC, the layout of images: a tensor of shape [N, C, spatial...] stored as [N, spatial..., C], unpadded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/arithmetic.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cpu {

/// Serves elements of 1, 2, 4 or 8 bytes, and takes as many bytes as the dense layout.
extern const tenon_layout channels_last;

/// The same order for 16-bit floats that are stored as float32: see widened.hpp.
extern const tenon_layout widened_channels_last;

/// And for other floats that are stored as bfloat16: see narrowed.hpp.
extern const tenon_layout narrowed_channels_last;

/// Whether the two layouts order the elements of this shape differently. They do not below rank 3, with one
/// channel, or with one pixel: such a tensor is always called dense, so that nothing converts it.
inline bool layouts_differ(kit::Sizes shape) {
  return shape.size() >= 3 && shape[1] > 1 && kit::product(shape.subspan(2)) > 1;
}

inline bool arrives_channels_last(const kit::Preparation& preparation, std::size_t input) {
  return preparation.arriving_layout(input) == &channels_last;
}

inline void want_channels_last(const kit::Preparation& preparation, std::size_t input) {
  if (layouts_differ(preparation.input(input).shape())) {
    preparation.want_layout(input, &channels_last);
  }
}

inline void make_channels_last(const kit::Preparation& preparation, std::size_t output = 0) {
  if (layouts_differ(preparation.output(output).shape())) {
    preparation.make_layout(output, &channels_last);
  }
}

/// The sizes in the order in which the layout stores them: those of the dense tensor with the same bytes.
inline std::vector<std::int64_t> channels_last_shape(kit::Sizes shape) {
  std::vector<std::int64_t> stored(shape.begin(), shape.end());
  if (stored.size() >= 3) {
    stored.erase(stored.begin() + 1);
    stored.push_back(shape[1]);
  }
  return stored;
}

/// Where an axis of a tensor of rank 3 or more is in that order.
inline std::int64_t channels_last_axis(std::int64_t axis, std::int64_t rank) {
  if (axis == 0) {
    return 0;
  }
  return axis == 1 ? rank - 1 : axis - 1;
}

/// Calls `copy(dense index, channels-last index)` for each element, in blocks that stay in the cache.
template <typename Copy>
void for_each_stored_element(kit::Host host, kit::Sizes shape, const Copy& copy) {
  constexpr std::int64_t block_pixels = 16;
  constexpr std::int64_t elements_per_thread = 16384;
  const std::int64_t channels = shape[1];
  const std::int64_t pixels = kit::product(shape.subspan(2));
  const std::int64_t blocks = divide_up(pixels, block_pixels);
  const std::int64_t grain = divide_up(elements_per_thread, block_pixels * channels);
  host.parallel_ranges(shape[0] * blocks, grain, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t block = begin; block < end; ++block) {
      const std::int64_t image = block / blocks * channels * pixels;
      const std::int64_t first = block % blocks * block_pixels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        for (std::int64_t pixel = first; pixel < std::min(first + block_pixels, pixels); ++pixel) {
          copy(image + channel * pixels + pixel, image + pixel * channels + channel);
        }
      }
    }
  });
}

}  // namespace tenon::cpu
