// The jobs that turn floats into integers and back.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/fault.hpp"
#include "kernels/number_types.hpp"
#include "quantized/codes.hpp"

namespace tenon::cuda {

/// A position is one code, or one byte of narrower codes.
struct QuantizeJob {
  static constexpr const char* name = "the quantization kernel";

  std::int64_t count;
  std::int64_t code_count;
  int codes_each;
  DType precision;  ///< Of the division.
  CodeRange range;
  Granularity granularity;
  Source input;
  Source scales;
  Codes zero_points;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const int bits = zero_points.bits;
    unsigned packed = 0;
    for (int part = 0; part < codes_each && position * codes_each + part < code_count; ++part) {
      const std::int64_t element = position * codes_each + part;
      const std::int64_t parameter = granularity(element);
      const float ratio = stored_as(precision, operand(input, element) / operand(scales, parameter));
      packed |= (range.quantize(ratio, zero_points[parameter]) & ((1U << bits) - 1)) << (part * bits);
    }
    result.set_integer(position, packed);
  }

  TENON_HOST_DEVICE float operand(Source source, std::int64_t index) const {
    const bool is_integer = source.dtype == DType::int32;
    return stored_as(precision,
                     is_integer ? static_cast<float>(source.as<std::int32_t>(index)) : source.as_float(index));
  }
};

/// DequantizeLinear, and GatherBlockQuantized, which dequantizes only the slices that its indices pick.
struct DequantizeJob {
  static constexpr const char* name = "the dequantization kernel";

  std::int64_t count;
  Granularity scale_of;
  Granularity zero_point_of;
  int default_zero_point;
  /// Of a gather: the rows of the result and of the table along its axis.
  AxisRows picks;
  AxisRows choices;
  std::int64_t choice_count;
  Source indices;
  Codes codes;
  Source scales;
  Codes zero_points;
  Target result;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    std::int64_t source = position;
    if (indices.data != nullptr) {
      AxisRows::Place place = picks.place(position);
      const std::int64_t index = indices.as_integer(place.along);
      if (index < -choice_count || index >= choice_count) {
        fault->raise(Fault::index_out_of_range, index, choice_count);
        return result.set_float(position, 0);
      }
      place.along = index < 0 ? index + choice_count : index;
      source = choices.position(place);
    }
    const int zero_point = zero_points.source.data != nullptr ? zero_points[zero_point_of(source)] : default_zero_point;
    const auto level = static_cast<float>(std::int64_t{codes[source]} - zero_point);
    result.set_float(position, level * scales.as_float(scale_of(source)));
  }
};

/// DynamicQuantizeLinear, in two launches over the same chunks. The first finds the range of each chunk. In the second,
/// each team joins those ranges for itself.
struct DynamicQuantizeJob {
  static constexpr const char* name = "the dynamic quantization kernel";
  static constexpr int most_lanes = 256;

  struct Range {
    float lowest;
    float highest;
  };

  std::int64_t count;
  std::int64_t chunk_length;
  std::int64_t length;
  bool only_measures;
  const float* input;
  Range* ranges;
  std::uint8_t* result;  ///< Each output may be null.
  float* result_scale;
  std::uint8_t* result_zero_point;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t chunk, const Team& team) const {
    const std::int64_t begin = chunk * chunk_length;
    const std::int64_t size = smaller(chunk_length, length - begin);
    // The range includes 0, and leaves out NaN.
    const auto join = [](Range x, Range y) {
      return Range{std::fmin(x.lowest, y.lowest), std::fmax(x.highest, y.highest)};
    };
    const auto part = [&](int lane) {
      Range joined{0, 0};
      for (std::int64_t index = lane; index < (only_measures ? size : count); index += team.lanes) {
        joined = join(joined, only_measures ? Range{input[begin + index], input[begin + index]} : ranges[index]);
      }
      return joined;
    };
    const Range range = team.reduce(part, join);
    if (only_measures) {
      return team.each([&](int lane) {
        if (lane == 0) {
          ranges[chunk] = range;
        }
      });
    }
    const CodeRange bytes{0, 255};
    const float scale = range.highest == range.lowest ? 1 : (range.highest - range.lowest) / 255;
    const int zero_point = bytes.quantize(-range.lowest / scale, 0);
    team.each([&](int lane) {
      for (std::int64_t index = lane; result != nullptr && index < size; index += team.lanes) {
        result[begin + index] = static_cast<std::uint8_t>(bytes.quantize(input[begin + index] / scale, zero_point));
      }
      if (chunk == 0 && lane == 0 && result_scale != nullptr) {
        *result_scale = scale;
      }
      if (chunk == 0 && lane == 0 && result_zero_point != nullptr) {
        *result_zero_point = static_cast<std::uint8_t>(zero_point);
      }
    });
  }
};

}  // namespace tenon::cuda
