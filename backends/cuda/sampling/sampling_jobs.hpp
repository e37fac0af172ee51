// GridSample and RoiAlign. A thread finds the taps of one point in float64, and applies them to several channels.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/divisor.hpp"
#include "kernels/fault.hpp"
#include "tenon/kit/interpolation.hpp"

namespace tenon::cuda {

/// The images that are sampled, in any layout, and a dense output [samples or regions, channels, points].
struct SampledImages {
  static constexpr int most_axes = 3;
  static constexpr int channels_per_thread = 8;

  /// What one thread computes.
  struct Share {
    std::int64_t outer;
    std::int64_t point;
    std::int64_t first_channel;
    int channels;
  };

  std::int64_t channels;
  Divisor channel_groups;
  Divisor points;
  std::int64_t sample_stride;
  std::int64_t channel_stride;
  std::int64_t sizes[most_axes];  ///< Innermost first.
  std::int64_t strides[most_axes];
  Source input;
  Target result;

  TENON_HOST_DEVICE Share share(std::int64_t position) const {
    const auto [rest, point] = points.split(position);
    const auto [outer, group] = channel_groups.split(rest);
    const std::int64_t first = group * channels_per_thread;
    return {outer, point, first, static_cast<int>(smaller<std::int64_t>(channels - first, channels_per_thread))};
  }
  TENON_HOST_DEVICE std::int64_t plane(std::int64_t sample, std::int64_t channel) const {
    return sample * sample_stride + channel * channel_stride;
  }
  TENON_HOST_DEVICE void store(const Share& own, int channel, float value) const {
    result.set_float((own.outer * channels + own.first_channel + channel) * points.size() + own.point, value);
  }
};

/// The taps of a point along one axis.
struct AxisTaps {
  int count = 0;
  std::int64_t offsets[kit::GridSampler::most_taps];
  float weights[kit::GridSampler::most_taps];

  TENON_HOST_DEVICE void add(std::int64_t offset, double weight) {
    offsets[count] = offset;
    weights[count++] = static_cast<float>(weight);
  }
};

struct GridSampleJob {
  static constexpr const char* name = "the grid sampling kernel";

  std::int64_t count;
  SampledImages images;
  kit::GridSampler sampler;
  int rank;
  Source grid;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const SampledImages::Share own = images.share(position);
    AxisTaps taps[SampledImages::most_axes];
    for (int axis = 0; axis < SampledImages::most_axes; ++axis) {
      if (axis >= rank) {
        taps[axis].add(0, 1);
        continue;
      }
      const float normalized = grid.as_float((own.outer * images.points.size() + own.point) * rank + axis);
      sampler.for_each_tap(normalized, images.sizes[axis], [&](std::int64_t element, double weight) {
        // An infinity next to the point must not spoil it.
        if (weight != 0) {
          taps[axis].add(element * images.strides[axis], weight);
        }
      });
    }
    for (int channel = 0; channel < own.channels; ++channel) {
      const std::int64_t plane = images.plane(own.outer, own.first_channel + channel);
      float sum = 0;
      for (int z = 0; z < taps[2].count; ++z) {
        for (int y = 0; y < taps[1].count; ++y) {
          const std::int64_t row = plane + taps[2].offsets[z] + taps[1].offsets[y];
          const float weight = taps[2].weights[z] * taps[1].weights[y];
          for (int x = 0; x < taps[0].count; ++x) {
            sum += weight * taps[0].weights[x] * images.input.as_float(row + taps[0].offsets[x]);
          }
        }
      }
      images.store(own, channel, sum);
    }
  }
};

struct RoiAlignJob {
  static constexpr const char* name = "the region pooling kernel";

  std::int64_t count;
  SampledImages images;
  kit::RoiSampler sampler;
  bool takes_largest;
  std::int64_t batch;
  std::int64_t bins_down;
  Divisor bins_across;
  Source regions;
  const std::int64_t* batch_indices;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const SampledImages::Share own = images.share(position);
    float results[SampledImages::channels_per_thread] = {};
    pool(own, results);
    for (int channel = 0; channel < own.channels; ++channel) {
      images.store(own, channel, results[channel]);
    }
  }

  /// Leaves the results alone if the bin has no samples, or its data is bad.
  TENON_HOST_DEVICE void pool(const SampledImages::Share& own, float* results) const {
    const std::int64_t sample = batch_indices[own.outer];
    if (sample < 0 || sample >= batch) {
      return fault->raise(Fault::index_out_of_range, sample, batch);
    }
    double corners[4];
    bool is_sound = true;
    for (int side = 0; side < 4; ++side) {
      corners[side] = regions.as_float(4 * own.outer + side) * sampler.scale;
      is_sound = is_sound && std::abs(corners[side]) <= kit::RoiBin::farthest_corner;
    }
    const auto [row, column] = bins_across.split(own.point);
    const kit::RoiBin down = sampler.bin(corners[1], corners[3], row, bins_down);
    const kit::RoiBin across = sampler.bin(corners[0], corners[2], column, bins_across.size());
    const double samples = down.samples * across.samples;
    if (!is_sound || std::fmax(samples, std::fmax(down.samples, across.samples)) > kit::RoiBin::most_samples) {
      return fault->raise(Fault::region, own.outer);
    }
    if (samples == 0) {
      return;
    }
    for (int channel = 0; channel < own.channels; ++channel) {
      results[channel] = takes_largest ? -INFINITY : 0;
    }
    for (int y = 0; y < static_cast<int>(down.samples); ++y) {
      const AxisTaps rows = taps_of(down, y, 1);
      for (int x = 0; x < static_cast<int>(across.samples); ++x) {
        const AxisTaps columns = taps_of(across, x, 0);
        for (int channel = 0; channel < own.channels; ++channel) {
          results[channel] =
              with_sample(results[channel], images.plane(sample, own.first_channel + channel), rows, columns);
        }
      }
    }
    for (int channel = 0; channel < own.channels && !takes_largest; ++channel) {
      results[channel] /= static_cast<float>(samples);
    }
  }

  TENON_HOST_DEVICE AxisTaps taps_of(const kit::RoiBin& bin, int sample, int axis) const {
    AxisTaps taps;
    bin.for_each_tap(sample, images.sizes[axis],
                     [&](std::int64_t element, double weight) { taps.add(element * images.strides[axis], weight); });
    return taps;
  }

  /// ONNX takes the largest weighted neighbour, and not the largest interpolated value.
  TENON_HOST_DEVICE float with_sample(float held, std::int64_t plane, const AxisTaps& rows,
                                      const AxisTaps& columns) const {
    if (rows.count == 0 || columns.count == 0) {
      return takes_largest ? std::fmax(held, 0.0F) : held;
    }
    for (int y = 0; y < rows.count; ++y) {
      for (int x = 0; x < columns.count; ++x) {
        const float weight = rows.weights[y] * columns.weights[x];
        const float term = weight * images.input.as_float(plane + rows.offsets[y] + columns.offsets[x]);
        held = takes_largest ? std::fmax(held, term) : held + (weight != 0 ? term : 0);
      }
    }
    return held;
  }
};

}  // namespace tenon::cuda
