// How the window of a convolution or a pool slides along one axis.
#pragma once

#include <cstdint>

namespace tenon::cuda {

/// The defaults stand for an axis that the image lacks.
struct WindowAxis {
  std::int64_t input_size = 1;
  std::int64_t output_size = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
};

inline constexpr int window_axis_count = 3;

}  // namespace tenon::cuda
