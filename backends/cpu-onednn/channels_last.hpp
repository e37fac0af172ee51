// The backend's one private layout: a tensor of shape [N, C, spatial...] stored as [N, spatial..., C], unpadded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenon/kit/call.hpp"

namespace tenon::cpu {

/// Serves elements of 1, 2, 4 or 8 bytes, and takes as many bytes as the dense layout.
extern const tenon_layout channels_last;

/// The same order for a float16 tensor that is stored as float32: see widened.hpp.
extern const tenon_layout widened_channels_last;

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

}  // namespace tenon::cpu
