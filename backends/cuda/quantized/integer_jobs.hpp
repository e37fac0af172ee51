// The jobs around a product of 8-bit integers. cuBLASLt takes only signed ones, with no zero points, so the operands
// are packed for it, and its sums are corrected afterwards:
//
//   sum (a - za)(b - zb) = sum ab - zb sum a - za sum b + depth za zb
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/indexer.hpp"
#include "kernels/window_axis.hpp"
#include "quantized/codes.hpp"

namespace tenon::cuda {

/// What packing takes from a value of this type, or from its zero point, to make it signed.
TENON_HOST_DEVICE inline int sign_offset(DType dtype) { return dtype == DType::uint8 ? 128 : 0; }

TENON_HOST_DEVICE inline int byte_at(Source bytes, std::int64_t index) {
  return bytes.dtype == DType::uint8 ? int{bytes.as<std::uint8_t>(index)} : int{bytes.as<std::int8_t>(index)};
}

/// Rows of signed bytes, padded with zeros, and the sum of each.
struct PackedRows {
  std::int64_t depth;
  std::int64_t padded_depth;  ///< A multiple of 4.
  std::uint32_t* words;
  std::int32_t* sums;

  /// The row's first `length` bytes are `value(step)`.
  template <typename Team, typename Value>
  TENON_HOST_DEVICE void write(const Team& team, std::int64_t row, std::int64_t length, const Value& value) const {
    const auto part = [&](int lane) {
      int sum = 0;
      for (std::int64_t word = lane; word < padded_depth / 4; word += team.lanes) {
        std::uint32_t packed = 0;
        for (int byte = 0; byte < 4 && 4 * word + byte < length; ++byte) {
          const int own = value(4 * word + byte);
          sum += own;
          packed |= (own & 0xFFU) << (8 * byte);
        }
        words[row * (padded_depth / 4) + word] = packed;
      }
      return sum;
    };
    const int total = team.reduce(part, [](int x, int y) { return x + y; });
    team.each([&](int lane) {
      if (lane == 0) {
        sums[row] = total;
      }
    });
  }
};

/// Packs the rows of a stack of matrices. Each matrix may gain rows of zeros.
struct PackRowsJob {
  static constexpr const char* name = "the integer packing kernel";
  static constexpr int most_lanes = 256;

  std::int64_t count;
  std::int64_t rows;  ///< Of a matrix.
  Divisor padded_rows;
  Indexer start;  ///< Of each row in the input.
  Indexer along;
  Source input;
  PackedRows packed;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const auto [matrix, row] = padded_rows.split(item);
    const std::int64_t first = start(matrix * rows + row);
    packed.write(team, item, row < rows ? packed.depth : 0,
                 [&](std::int64_t step) { return byte_at(input, first + along(step)) - sign_offset(input.dtype); });
  }
};

/// The windows of a convolution over NHWC images. Within a window, the channels of a group lie together.
struct Patches {
  /// The first tap of a window, which may lie in the padding.
  struct Corner {
    std::int64_t image;
    std::int64_t places[window_axis_count];
  };

  WindowAxis axes[window_axis_count];
  Divisor outputs[window_axis_count];
  Divisor taps[window_axis_count];
  Divisor group_channels;
  std::int64_t channels;
  Source input;
  Source zero_point;

  TENON_HOST_DEVICE int padding() const { return zero_point.data != nullptr ? byte_at(zero_point, 0) : 0; }

  TENON_HOST_DEVICE Corner corner(std::int64_t pixel) const {
    Corner found{};
    for (int axis = window_axis_count - 1; axis >= 0; --axis) {
      const auto [outer, place] = outputs[axis].split(pixel);
      found.places[axis] = place * axes[axis].stride - axes[axis].pad_before;
      pixel = outer;
    }
    found.image = pixel;
    return found;
  }

  /// Where the input holds a tap's first channel; negative in the padding.
  TENON_HOST_DEVICE std::int64_t locate(const Corner& from, std::int64_t tap) const {
    const auto [line, across] = taps[2].split(tap);
    const auto [deep, down] = taps[1].split(line);
    const std::int64_t steps[window_axis_count] = {deep, down, across};
    std::int64_t pixel = from.image;
    bool is_inside = true;
    for (int axis = 0; axis < window_axis_count; ++axis) {
      const std::int64_t place = from.places[axis] + steps[axis] * axes[axis].dilation;
      is_inside = is_inside && place >= 0 && place < axes[axis].input_size;
      pixel = pixel * axes[axis].input_size + place;
    }
    return is_inside ? pixel * channels : -1;
  }
};

/// Packs a window into each row, as im2col does. The groups are the matrices.
struct PackPatchesJob {
  static constexpr const char* name = "the window packing kernel";
  static constexpr int most_lanes = 256;

  std::int64_t count;
  Divisor pixels;
  Patches patches;
  PackedRows packed;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const auto [group, pixel] = pixels.split(item);
    const std::int64_t first_channel = group * patches.group_channels.size();
    const Patches::Corner corner = patches.corner(pixel);
    packed.write(team, item, packed.depth, [&](std::int64_t step) {
      const auto [tap, channel] = patches.group_channels.split(step);
      const std::int64_t start = patches.locate(corner, tap);
      const int value = start >= 0 ? byte_at(patches.input, start + first_channel + channel) : patches.padding();
      return value - sign_offset(patches.input.dtype);
    });
  }
};

/// A scale or zero point for each row of a stack of matrices. It repeats if it has fewer elements.
struct RowParameter {
  Source values;
  Divisor count;

  TENON_HOST_DEVICE float scale(std::int64_t row) const { return values.as_float(count.split(row).remainder); }
  TENON_HOST_DEVICE int zero_point(std::int64_t row) const {
    return values.data != nullptr ? byte_at(values, count.split(row).remainder) : 0;
  }
};

/// The parameters of an integer product, and its output. The right operand's rows are the result's columns.
struct IntegerResult {
  RowParameter left_scale;
  RowParameter left_zero_point;
  RowParameter right_scale;
  RowParameter right_zero_point;
  RowParameter scale;
  RowParameter zero_point;
  const std::int32_t* bias;  ///< Null, or for each right row.
  CodeRange range;
  Target output;

  struct Rows {
    std::int64_t left;
    std::int64_t right;
    std::int64_t result;
  };

  /// Stores the sum in an int32 output, and else requantizes it.
  TENON_HOST_DEVICE void store(std::int64_t position, std::int64_t sum, const Rows& rows) const {
    if (output.dtype == DType::int32) {
      return output.set_integer(position, sum);
    }
    sum += bias != nullptr ? bias[rows.right] : 0;
    const float left = left_scale.scale(rows.left);
    const float right = right_scale.scale(rows.right);
    float ratio = static_cast<float>(sum) * left * right / scale.scale(rows.result);
    // float64 is slow on most cards, and can change the result only near a tie.
    constexpr float near_tie = 0.499F;
    if (std::abs(ratio - std::rint(ratio)) > near_tie) {
      ratio = static_cast<float>(std::rint(static_cast<double>(sum) * left * right / scale.scale(rows.result)));
    }
    output.set_integer(position, range.quantize(ratio, zero_point.zero_point(rows.result)));
  }
};

/// Corrects the library's sums for the zero points.
struct IntegerEpilogueJob {
  static constexpr const char* name = "the integer epilogue kernel";

  std::int64_t count;
  Divisor rows;
  Divisor columns;
  std::int64_t padded_columns;
  std::int64_t depth;
  Indexer left_matrix;  ///< For each matrix of the result.
  Indexer right_matrix;
  std::int64_t matrix_stride;  ///< Of the output.
  std::int64_t row_stride;
  int left_offset;
  int right_offset;
  const std::int32_t* sums;
  const std::int32_t* left_sums;
  const std::int32_t* right_sums;
  IntegerResult result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [result_row, column] = columns.split(position);
    const auto [matrix, row] = rows.split(result_row);
    const std::int64_t right = right_matrix(matrix);
    const IntegerResult::Rows own{left_matrix(matrix) * rows.size() + row, right * columns.size() + column, result_row};
    const std::int64_t left_zero = result.left_zero_point.zero_point(own.left) - left_offset;
    const std::int64_t right_zero = result.right_zero_point.zero_point(own.right) - right_offset;
    const std::int64_t sum = sums[result_row * padded_columns + column] - right_zero * left_sums[own.left] -
                             left_zero * (right_sums[right * padded_columns + column] - depth * right_zero);
    result.store(matrix * matrix_stride + row * row_stride + column, sum, own);
  }
};

/// A thread sums one element of an NHWC output: for groups too narrow for a matmul, as depthwise ones are.
struct IntegerConvolutionJob {
  static constexpr const char* name = "the direct integer convolution kernel";

  std::int64_t count;
  Divisor filters;
  Divisor group_filters;
  std::int64_t tap_count;
  Patches patches;
  Source weight;
  IntegerResult result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [pixel, filter] = filters.split(position);
    const std::int64_t channels = patches.group_channels.size();
    const std::int64_t first_channel = group_filters.quotient(filter) * channels;
    const Patches::Corner corner = patches.corner(pixel);
    const int input_zero = patches.padding();
    const int weight_zero = result.right_zero_point.zero_point(filter);
    std::int64_t sum = 0;
    for (std::int64_t tap = 0; tap < tap_count; ++tap) {
      const std::int64_t start = patches.locate(corner, tap);
      for (std::int64_t channel = 0; start >= 0 && channel < channels; ++channel) {
        sum += (byte_at(patches.input, start + first_channel + channel) - input_zero) *
               (byte_at(weight, (filter * channels + channel) * tap_count + tap) - weight_zero);
      }
    }
    result.store(position, sum, {0, filter, 0});
  }
};

}  // namespace tenon::cuda
