// The jobs that make a tensor from little: OneHot and the random operators.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/axis_rows.hpp"
#include "kernels/copy_job.hpp"
#include "kernels/number_types.hpp"
#include "tenon/kit/random.hpp"

namespace tenon::cuda {

struct OneHotJob {
  static constexpr const char* name = "the one-hot kernel";

  std::int64_t count;
  int unit;
  AxisRows rows;
  Source indices;
  const std::byte* off_and_on;
  std::byte* result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const AxisRows::Place place = rows.place(position);
    const std::int64_t index = index_at(rows.row(place));
    const bool is_on = index == place.along || index == place.along - rows.length.size();
    move_unit(unit, result + position * unit, off_and_on + (is_on ? unit : 0));
  }

  TENON_HOST_DEVICE std::int64_t index_at(std::int64_t row) const {
    if (!is_floating(indices.dtype)) {
      return indices.as_integer(row);
    }
    const float index = indices.as_float(row);
    return std::abs(index) < 0x1p62F ? static_cast<std::int64_t>(index) : rows.length.size();
  }
};

/// It draws the numbers that any backend draws from the same key.
struct RandomJob {
  static constexpr const char* name = "the random kernel";

  enum class Distribution : std::uint8_t { normal, uniform, bernoulli };

  std::int64_t count;
  Distribution distribution;
  kit::Random random;
  /// The mean and the deviation, or the two ends.
  double first;
  double second;
  Source chances;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    if (distribution == Distribution::normal) {
      return result.set_float(position, static_cast<float>(first + second * random.normal(position)));
    }
    const double fraction = random.uniform(position);
    if (distribution == Distribution::uniform) {
      // Rounding may reach the upper end, which the range leaves out.
      const float value = stored_as(result.dtype, static_cast<float>(first + (second - first) * fraction));
      return result.set_float(position, first < second && value >= second ? static_cast<float>(first) : value);
    }
    const int hit = fraction < chances.as_float(position) ? 1 : 0;
    result.set(position,
               is_floating(result.dtype) ? Number{.floating = static_cast<float>(hit)} : Number{.integer = hit});
  }
};

}  // namespace tenon::cuda
