// A convolution in which each thread sums one element of the output, and applies the epilogue to it.
#pragma once

#include <cstdint>

#include "epilogue/epilogue_job.hpp"
#include "kernels/window_axis.hpp"

namespace tenon::cuda {

/// The images and the weight are NHWC. It takes any size, and sums of no terms.
struct DirectConvolutionJob {
  static constexpr const char* name = "the direct convolution kernel";

  std::int64_t count = 0;
  bool is_transposed = false;
  std::int64_t groups = 1;
  /// The channels of one group.
  std::int64_t group_inputs = 0;
  std::int64_t group_outputs = 0;
  WindowAxis axes[window_axis_count];
  /// The sizes above that positions are divided by.
  Divisor by_channels;
  Divisor by_group_outputs;
  Divisor by_output_sizes[window_axis_count];
  Divisor by_strides[window_axis_count];
  Source input{};
  Source weight{};
  EpilogueJob epilogue;

  /// The place in the input that a tap joins to a place in the output; negative if there is none.
  TENON_HOST_DEVICE std::int64_t source_place(int which, std::int64_t place, std::int64_t tap) const {
    const WindowAxis& axis = axes[which];
    std::int64_t source = 0;
    if (is_transposed) {
      const std::int64_t distance = place + axis.pad_before - tap * axis.dilation;
      const Divisor::Split steps = by_strides[which].split(larger<std::int64_t>(distance, 0));
      source = distance >= 0 && steps.remainder == 0 ? steps.quotient : -1;
    } else {
      source = place * axis.stride - axis.pad_before + tap * axis.dilation;
    }
    return source < axis.input_size ? source : -1;
  }

  /// What one pixel of the input gives a channel of the output, through one tap.
  TENON_HOST_DEVICE float through_tap(std::int64_t pixel, std::int64_t tap, std::int64_t group,
                                      std::int64_t channel) const {
    const std::int64_t taps = axes[0].taps * axes[1].taps * axes[2].taps;
    const std::int64_t first_value = (pixel * groups + group) * group_inputs;
    // The weight is [outputs, taps, inputs of a group], or if transposed [inputs, taps, outputs of a group].
    const std::int64_t step = is_transposed ? taps * group_outputs : 1;
    const std::int64_t first_factor = is_transposed
                                          ? (group * group_inputs * taps + tap - group) * group_outputs + channel
                                          : (channel * taps + tap) * group_inputs;
    float sum = 0;
    for (std::int64_t term = 0; term < group_inputs; ++term) {
      sum += input.as_float(first_value + term) * weight.as_float(first_factor + term * step);
    }
    return sum;
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    Divisor::Split split = by_channels.split(position);
    const std::int64_t channel = split.remainder;
    const std::int64_t group = by_group_outputs.quotient(channel);
    std::int64_t places[window_axis_count];
    for (int axis = window_axis_count - 1; axis >= 0; --axis) {
      split = by_output_sizes[axis].split(split.quotient);
      places[axis] = split.remainder;
    }
    const std::int64_t image = split.quotient;
    float sum = 0;
    std::int64_t tap = 0;
    for (std::int64_t deep = 0; deep < axes[0].taps; ++deep) {
      const std::int64_t z = source_place(0, places[0], deep);
      for (std::int64_t down = 0; down < axes[1].taps; ++down) {
        const std::int64_t y = source_place(1, places[1], down);
        const std::int64_t row = ((image * axes[0].input_size + z) * axes[1].input_size + y) * axes[2].input_size;
        for (std::int64_t across = 0; across < axes[2].taps; ++across, ++tap) {
          const std::int64_t x = source_place(2, places[2], across);
          if (z >= 0 && y >= 0 && x >= 0) {
            sum += through_tap(row + x, tap, group, channel);
          }
        }
      }
    }
    epilogue.finish(position, sum);
  }
};

}  // namespace tenon::cuda
