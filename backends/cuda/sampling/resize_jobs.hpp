// Resize. One launch lists the taps of each output along each axis, and a second applies them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/copy_job.hpp"
#include "kernels/divisor.hpp"
#include "tenon/kit/resize.hpp"

namespace tenon::cuda {

/// The tensors are seen as [outer, three axes that may be resized, inner].
inline constexpr int resized_axis_count = 3;

struct ResizeTap {
  /// The element of an output's first tap if it takes the extrapolation value.
  static constexpr std::int32_t outside = -1;

  std::int32_t element;
  float weight;
};

/// A position is one output of one axis.
struct ResizeTapsJob {
  static constexpr const char* name = "the resize coordinate kernel";

  struct Axis {
    kit::ResizedAxis scaling;
    std::int64_t outputs = 1;
    std::int64_t width = 1;  ///< The room for each output's taps.
    std::int64_t first_tap = 0;
    std::int64_t roi_start = 0;  ///< Positions in `roi`.
    std::int64_t roi_end = 0;
  };

  std::int64_t count = 0;
  Axis axes[resized_axis_count];
  Source roi{};
  ResizeTap* taps = nullptr;

  TENON_HOST_DEVICE void operator()(std::int64_t output) const {
    const Axis* axis = axes;
    for (; output >= axis->outputs; ++axis) {
      output -= axis->outputs;
    }
    kit::ResizedAxis scaling = axis->scaling;
    if (scaling.is_cropped()) {
      scaling.crop(roi_at(axis->roi_start), roi_at(axis->roi_end));
    }
    ResizeTap* tap = taps + axis->first_tap + output * axis->width;
    const ResizeTap* const end = tap + axis->width;
    scaling.for_each_tap(output, [&](std::int64_t element, double weight) {
      *tap++ = {static_cast<std::int32_t>(element), static_cast<float>(weight)};
    });
    for (; tap != end; ++tap) {
      *tap = {ResizeTap::outside, 0};
    }
  }

  TENON_HOST_DEVICE double roi_at(std::int64_t position) const {
    return roi.dtype == DType::float64 ? roi.as<double>(position) : roi.as_float(position);
  }
};

/// A position is one element of the output, or one unit of `unit` bytes if elements are only copied.
struct ResizeJob {
  static constexpr const char* name = "the resize kernel";

  struct Axis {
    Divisor outputs;
    std::int64_t inputs;
    int width;
    std::int64_t first_tap;
  };

  std::int64_t count;
  Axis axes[resized_axis_count];
  Divisor inner;
  int unit;  ///< 0 for a blend.
  float extrapolation_value;
  const ResizeTap* taps;
  Source input;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [pixel, channel] = inner.split(position);
    const auto [row, x] = axes[2].outputs.split(pixel);
    const auto [plane, y] = axes[1].outputs.split(row);
    const auto [image, z] = axes[0].outputs.split(plane);
    const ResizeTap* const deep = taps + axes[0].first_tap + z * axes[0].width;
    const ResizeTap* const down = taps + axes[1].first_tap + y * axes[1].width;
    const ResizeTap* const across = taps + axes[2].first_tap + x * axes[2].width;
    if (unit > 0) {
      const std::int64_t source =
          (row_start(image, deep->element, down->element) + across->element) * inner.size() + channel;
      return move_unit(unit, static_cast<std::byte*>(result.data) + position * unit,
                       static_cast<const std::byte*>(input.data) + source * unit);
    }
    if (smaller(smaller(deep->element, down->element), across->element) == ResizeTap::outside) {
      return result.set_float(position, extrapolation_value);
    }
    // Adding to -0 changes no number. A tap of no weight is not read, so that it does not spread an infinity.
    float sum = -0.0F;
    for (int front = 0; front < axes[0].width; ++front) {
      for (int top = 0; top < axes[1].width; ++top) {
        const std::int64_t start = row_start(image, deep[front].element, down[top].element);
        for (int left = 0; left < axes[2].width; ++left) {
          if (const float weight = deep[front].weight * down[top].weight * across[left].weight; weight != 0) {
            sum += weight * input.as_float((start + across[left].element) * inner.size() + channel);
          }
        }
      }
    }
    result.set_float(position, sum);
  }

  TENON_HOST_DEVICE std::int64_t row_start(std::int64_t image, std::int64_t z, std::int64_t y) const {
    return ((image * axes[0].inputs + z) * axes[1].inputs + y) * axes[2].inputs;
  }
};

}  // namespace tenon::cuda
