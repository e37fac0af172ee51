// Where the windows of a convolution or a pool lie on its input.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/arithmetic.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

/// The numbers from `begin` up to, but not including, `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  /// One of `parts` ranges that tile this one, and whose sizes differ by one at most.
  Range part(std::int64_t index, std::int64_t parts) const {
    return {begin + size() * index / parts, begin + size() * (index + 1) / parts};
  }
};

/// One spatial axis. The defaults describe an axis that the tensor lacks.
struct Axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_begin = 0;
  std::int64_t pad_end = 0;

  bool operator==(const Axis&) const = default;
  /// The input position that a tap of a window reads. It may lie in the padding.
  std::int64_t source(std::int64_t window, std::int64_t tap) const {
    return window * stride + tap * dilation - pad_begin;
  }
  bool holds(std::int64_t position) const { return position >= 0 && position < input; }
  /// The taps of a window that read from `positions`.
  Range taps_within(std::int64_t window, Range positions) const {
    const auto taps_before = [&](std::int64_t position) {
      const std::int64_t distance = std::max<std::int64_t>(position - source(window, 0), 0);
      return std::min(dilation == 1 ? distance : divide_up(distance, dilation), kernel);
    };
    return {taps_before(positions.begin), taps_before(positions.end)};
  }
  /// The taps of a window that read the input and not its padding.
  Range taps_inside(std::int64_t window) const { return taps_within(window, {0, input}); }
  /// How many positions the windows cover, padding included.
  std::int64_t reach() const { return (output - 1) * stride + (kernel - 1) * dilation + 1; }
  bool reads_padding() const { return pad_begin > 0 || reach() > input; }
  /// Whether each output reads just the input at its own position.
  bool is_identity() const { return kernel == 1 && stride == 1 && pad_begin == 0 && input == output; }
};

/// Tensors with fewer than three spatial axes lack the first ones.
struct Windows {
  std::int64_t batch = 1;
  Axis depth;
  Axis height;
  Axis width;

  bool operator==(const Windows&) const = default;
  /// Pixels of one image.
  std::int64_t input_pixels() const { return depth.input * height.input * width.input; }
  std::int64_t output_pixels() const { return depth.output * height.output * width.output; }
  std::int64_t taps() const { return depth.kernel * height.kernel * width.kernel; }
  /// Rows of all the images.
  std::int64_t output_rows() const { return batch * depth.output * height.output; }
  bool reads_padding() const { return depth.reads_padding() || height.reads_padding() || width.reads_padding(); }
  bool is_pointwise() const { return depth.is_identity() && height.is_identity() && width.is_identity(); }

  /// Calls `visit(input_row, tap_row)` for each row of the input that the windows of an output row read. Input and
  /// output rows count through the whole batch, and `tap_row` through the depth and height of the kernel.
  template <typename Visit>
  void for_each_source_row(std::int64_t output_row, const Visit& visit) const {
    const std::int64_t y = output_row % height.output;
    const std::int64_t z = output_row / height.output % depth.output;
    const std::int64_t image = output_row / height.output / depth.output;
    const Range planes = depth.taps_inside(z);
    const Range rows = height.taps_inside(y);
    for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const std::int64_t first_row = (image * depth.input + depth.source(z, plane)) * height.input;
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        visit(first_row + height.source(y, row), plane * height.kernel + row);
      }
    }
  }
};

/// The windows of a convolution or a pool whose sizes are known. Declines empty inputs, and windows so far out in
/// the padding that positions could overflow.
Windows windows_of(kit::Node node);

/// Also declines a window that holds nothing but padding.
Windows pool_windows_of(kit::Node node);

}  // namespace tenon::cpu
