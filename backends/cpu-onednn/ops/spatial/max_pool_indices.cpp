// MaxPool with its Indices output, which its gradient reads.
#include <bit>
#include <cmath>
#include <limits>

#include "base/scratch.hpp"
#include "base/windows.hpp"
#include "layouts/image_operands.hpp"
#include "ops/spatial/kernels.hpp"

namespace tenon::cpu::spatial {
namespace {

class MaxPoolWithIndices final : public kit::Prepared {
 public:
  explicit MaxPoolWithIndices(const kit::Preparation& preparation)
      : windows_(pool_windows_of(preparation)),
        channels_(preparation.input(0).size(1)),
        is_column_major_(preparation.flag("storage_order")) {
    if (windows_.input_pixels() > std::numeric_limits<std::int32_t>::max()) {
      kit::unsupported("an image has too many pixels");
    }
    want_image(preparation, 0);
    make_image(preparation);
    make_channels_last(preparation, 1);
    ScratchPlan scratch;
    winners_ = scratch.add<std::int32_t>(channels_, preparation.host().thread_count());
    scratch.request(preparation);
  }

  void run(const kit::Call& call) const override {
    constexpr std::int64_t loads_per_thread = 16'000;
    const std::int64_t grain = divide_up(loads_per_thread, windows_.taps() * windows_.width.output * channels_);
    call.host().parallel_ranges(windows_.output_rows(), grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t row = begin; row < end; ++row) {
        for (std::int64_t x = 0; x < windows_.width.output; ++x) {
          pool_pixel(call, row, x, winners_.in(call, worker));
        }
      }
    });
  }

 private:
  /// The first of the largest wins, and so does the first NaN.
  static void compete(const float* __restrict values, std::int32_t pixel, float* __restrict best,
                      std::int32_t* __restrict winners, std::int64_t count) {
    for (std::int64_t channel = 0; channel < count; ++channel) {
      const std::int32_t wins = -static_cast<std::int32_t>(!(values[channel] <= best[channel])) &
                                -static_cast<std::int32_t>(!std::isnan(best[channel]));
      winners[channel] = (pixel & wins) | (winners[channel] & ~wins);
      best[channel] = std::bit_cast<float>((std::bit_cast<std::int32_t>(values[channel]) & wins) |
                                           (std::bit_cast<std::int32_t>(best[channel]) & ~wins));
    }
  }

  /// A pixel's place in its image, as Indices counts it.
  std::int32_t place_of(std::int64_t input_row, std::int64_t x) const {
    const auto& [batch, depth, height, width] = windows_;
    const std::int64_t row = input_row % (depth.input * height.input);
    return static_cast<std::int32_t>(is_column_major_
                                         ? (x * height.input + row % height.input) * depth.input + row / height.input
                                         : row * width.input + x);
  }

  void pool_pixel(const kit::Call& call, std::int64_t row, std::int64_t x, std::int32_t* winners) const {
    const Axis& width = windows_.width;
    const std::int64_t first = (row * width.output + x) * channels_;
    float* const best = call.output().data<float>() + first;
    const Range taps = width.taps_inside(x);
    bool is_first = true;
    windows_.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t /*tap_row*/) {
      for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const std::int64_t column = width.source(x, tap);
        const float* const values = call.input(0).data<float>() + (input_row * width.input + column) * channels_;
        if (std::exchange(is_first, false)) {
          std::copy_n(values, channels_, best);
          std::fill_n(winners, channels_, place_of(input_row, column));
        } else {
          compete(values, place_of(input_row, column), best, winners, channels_);
        }
      }
    });
    const std::int64_t pixels = windows_.input_pixels();
    const std::int64_t first_plane = row / (windows_.depth.output * windows_.height.output) * channels_;
    std::int64_t* const indices = call.output(1).data<std::int64_t>() + first;
    for (std::int64_t channel = 0, count = channels_; channel < count; ++channel) {
      indices[channel] = (first_plane + channel) * pixels + winners[channel];
    }
  }

  Windows windows_;
  std::int64_t channels_;
  bool is_column_major_;
  ScratchArray<std::int32_t> winners_;
};

}  // namespace

std::unique_ptr<kit::Prepared> prepare_max_pool_with_indices(const kit::Preparation& preparation) {
  return std::make_unique<MaxPoolWithIndices>(preparation);
}

}  // namespace tenon::cpu::spatial
