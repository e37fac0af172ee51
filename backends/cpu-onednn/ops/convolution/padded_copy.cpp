// Makes the padded copy a row at a time.
#include "ops/convolution/padded_copy.hpp"

#include <algorithm>

namespace tenon::cpu::convolution {
namespace {

constexpr std::int64_t copies_per_thread = 16384;

Axis without_padding(Axis axis) {
  axis.input = axis.reach();
  axis.pad_begin = 0;
  axis.pad_end = 0;
  return axis;
}

}  // namespace

Windows PaddedCopy::windows() const {
  return {source_.batch, without_padding(source_.depth), without_padding(source_.height),
          without_padding(source_.width)};
}

void PaddedCopy::run(kit::Host host, const float* source, float* copy) const {
  const Windows padded = windows();
  const std::int64_t row_floats = padded.width.input * channels_;
  const std::int64_t pixel_step = channels_first_ ? 1 : channels_;
  const std::int64_t channel_step = channels_first_ ? source_.input_pixels() : 1;
  const std::int64_t columns = std::min(source_.width.input, padded.width.input - source_.width.pad_begin);
  const auto copy_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t row = begin; row < end; ++row) {
      float* target = copy + row * row_floats;
      std::fill_n(target, row_floats, 0.0F);
      const std::int64_t y = row % padded.height.input - source_.height.pad_begin;
      const std::int64_t z = row / padded.height.input % padded.depth.input - source_.depth.pad_begin;
      const std::int64_t image = row / padded.height.input / padded.depth.input;
      if (!source_.height.holds(y) || !source_.depth.holds(z)) {
        continue;
      }
      const float* line = source + image * source_.input_pixels() * channels_ +
                          (z * source_.height.input + y) * source_.width.input * pixel_step;
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        for (std::int64_t x = 0; x < columns; ++x) {
          target[(x + source_.width.pad_begin) * channels_ + channel] = line[channel * channel_step + x * pixel_step];
        }
      }
    }
  };
  const std::int64_t rows = padded.batch * padded.depth.input * padded.height.input;
  host.parallel_ranges(rows, divide_up(copies_per_thread, row_floats), copy_rows);
}

}  // namespace tenon::cpu::convolution
