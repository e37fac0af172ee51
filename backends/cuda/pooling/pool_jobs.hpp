// The arithmetic of the pools. cuDNN's own know neither dilations, unequal pads nor ceil_mode.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/elements.hpp"
#include "kernels/window_axis.hpp"

namespace tenon::cuda {

enum class Pooling { maximum, mean, mean_with_padding };

/// Both layouts read as [planes, spatial..., interleaved]: a dense image has N * C planes and nothing interleaved,
/// and an NHWC one has N planes and C interleaved.
struct WindowPoolJob {
  static constexpr const char* name = "the pooling kernel";

  /// The positions `first`, `first + dilation` and so on below `end` lie in the image.
  struct Span {
    std::int64_t first;
    std::int64_t end;
    std::int64_t counted_taps;
  };

  std::int64_t count = 0;
  std::int64_t interleaved = 1;
  WindowAxis axes[window_axis_count];
  Pooling pooling = Pooling::maximum;
  Source input{};
  Target output{};

  TENON_HOST_DEVICE Span span_of(const WindowAxis& axis, std::int64_t place) const {
    const auto taps_between = [&](std::int64_t low, std::int64_t high) {
      return high > low ? (high - low - 1) / axis.dilation + 1 : 0;
    };
    const std::int64_t start = place * axis.stride - axis.pad_before;
    const std::int64_t reach = start + (axis.taps - 1) * axis.dilation + 1;
    const std::int64_t first = start + taps_between(start, 0) * axis.dilation;
    const std::int64_t end = smaller(reach, axis.input_size);
    const bool counts_padding = pooling == Pooling::mean_with_padding;
    return {first, end,
            counts_padding ? taps_between(start, smaller(reach, axis.input_size + axis.pad_after))
                           : taps_between(first, end)};
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t channel = position % interleaved;
    std::int64_t plane = position / interleaved;
    Span spans[window_axis_count];
    float counted = 1;
    for (int axis = window_axis_count - 1; axis >= 0; --axis) {
      spans[axis] = span_of(axes[axis], plane % axes[axis].output_size);
      counted *= static_cast<float>(spans[axis].counted_taps);
      plane /= axes[axis].output_size;
    }
    float result = pooling == Pooling::maximum ? -INFINITY : 0;
    for (std::int64_t z = spans[0].first; z < spans[0].end; z += axes[0].dilation) {
      for (std::int64_t y = spans[1].first; y < spans[1].end; y += axes[1].dilation) {
        const std::int64_t row = ((plane * axes[0].input_size + z) * axes[1].input_size + y) * axes[2].input_size;
        for (std::int64_t x = spans[2].first; x < spans[2].end; x += axes[2].dilation) {
          const float value = input.as_float((row + x) * interleaved + channel);
          result = pooling == Pooling::maximum ? larger(result, value) : result + value;
        }
      }
    }
    output.set_float(position, pooling == Pooling::maximum ? result : result / counted);
  }
};

/// One team reduces one channel of one image.
struct GlobalPoolJob {
  static constexpr const char* name = "the global pooling kernel";
  static constexpr int most_lanes = 256;

  std::int64_t count = 0;
  std::int64_t interleaved = 1;
  std::int64_t pixels = 0;
  Pooling pooling = Pooling::maximum;
  Source input{};
  Target output{};

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const bool is_maximum = pooling == Pooling::maximum;
    const std::int64_t first = item / interleaved * pixels * interleaved + item % interleaved;
    const auto combine = [&](float x, float y) { return is_maximum ? larger(x, y) : x + y; };
    const auto part = [&](int lane) {
      float result = is_maximum ? -INFINITY : 0;
      for (std::int64_t pixel = lane; pixel < pixels; pixel += team.lanes) {
        result = combine(result, input.as_float(first + pixel * interleaved));
      }
      return result;
    };
    const float result = team.reduce(part, combine);
    team.each([&](int lane) {
      if (lane == 0) {
        output.set_float(item, is_maximum ? result : result / static_cast<float>(pixels));
      }
    });
  }
};

}  // namespace tenon::cuda
