// Reads a window's axes from a node.
#pragma once

#include <span>

#include "kernels/window_axis.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::cuda {

/// Fills in the last axes, one for each spatial axis of the images. `node` has the window's attributes.
inline void describe_window(kit::Node node, kit::Tensor input, kit::Tensor output,
                            std::span<WindowAxis, window_axis_count> axes) {
  const std::int64_t rank = input.rank() - 2;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    axes[window_axis_count - rank + axis] = {.input_size = input.size(axis + 2),
                                             .output_size = output.size(axis + 2),
                                             .taps = node.integers("kernel_shape")[axis],
                                             .stride = node.integers("strides")[axis],
                                             .dilation = node.integers("dilations")[axis],
                                             .pad_before = node.integers("pads")[axis],
                                             .pad_after = node.integers("pads")[rank + axis]};
  }
}

}  // namespace tenon::cuda
