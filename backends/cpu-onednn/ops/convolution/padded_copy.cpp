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

/// For the usual input of a network. With the channels fixed, the compiler vectorises the loop.
void interleave_colours(const float* __restrict planes, std::int64_t plane_floats, float* __restrict pixels,
                        std::int64_t count) {
  for (std::int64_t x = 0; x < count; ++x) {
    pixels[3 * x] = planes[x];
    pixels[3 * x + 1] = planes[plane_floats + x];
    pixels[3 * x + 2] = planes[2 * plane_floats + x];
  }
}

}  // namespace

Windows PaddedCopy::windows() const {
  return {source_.batch, without_padding(source_.depth), without_padding(source_.height),
          without_padding(source_.width)};
}

void PaddedCopy::copy_row(const float* source, std::int64_t row, float* target) const {
  const Windows padded = windows();
  std::fill_n(target, row_values(), 0.0F);
  const std::int64_t y = row % padded.height.input - source_.height.pad_begin;
  const std::int64_t z = row / padded.height.input % padded.depth.input - source_.depth.pad_begin;
  const std::int64_t image = row / padded.height.input / padded.depth.input;
  const std::int64_t columns = std::min(source_.width.input, padded.width.input - source_.width.pad_begin);
  if (!source_.height.holds(y) || !source_.depth.holds(z) || columns <= 0) {
    return;
  }
  const std::int64_t pixel_step = channels_first_ ? 1 : channels_;
  const std::int64_t channel_step = channels_first_ ? source_.input_pixels() : 1;
  const float* const line = source + image * source_.input_pixels() * channels_ +
                            (z * source_.height.input + y) * source_.width.input * pixel_step;
  target += source_.width.pad_begin * channels_;
  if (channels_first_ && channels_ == 3) {
    interleave_colours(line, channel_step, target, columns);
    return;
  }
  for (std::int64_t channel = 0; channel < channels_; ++channel) {
    for (std::int64_t x = 0; x < columns; ++x) {
      target[x * channels_ + channel] = line[channel * channel_step + x * pixel_step];
    }
  }
}

void PaddedCopy::run(kit::Host host, const float* source, Target copy, std::byte* scratch) const {
  const Windows padded = windows();
  const std::int64_t length = row_values();
  const std::int64_t rows = padded.batch * padded.depth.input * padded.height.input;
  host.parallel_ranges(rows, divide_up(copies_per_thread, length),
                       [&](std::int64_t begin, std::int64_t end, int worker) {
                         for (std::int64_t row = begin; row < end; ++row) {
                           const Target target = copy + row * length;
                           if (copy.dtype == DType::float32) {
                             copy_row(source, row, target.floats());
                           } else {
                             auto* const floats = reinterpret_cast<float*>(scratch + worker * worker_bytes());
                             copy_row(source, row, floats);
                             copy_values({floats, 0, target, 0, 1, length});
                           }
                         }
                       });
}

}  // namespace tenon::cpu::convolution
