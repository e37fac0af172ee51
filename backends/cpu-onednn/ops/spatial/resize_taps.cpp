// Maps output positions back to the input in exact fractions, so that no tie depends on rounding.
#include "ops/spatial/resize_taps.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>

namespace tenon::cpu::spatial {
namespace {

/// Below this, the products of sizes and scales cannot overflow.
constexpr std::int64_t largest_factor = std::int64_t{1} << 30;

struct Fraction {
  std::int64_t numerator = 1;
  std::int64_t denominator = 1;  ///< Positive.

  std::int64_t floor() const { return numerator / denominator - (numerator % denominator < 0 ? 1 : 0); }
  /// The numerator of what is left over the floor.
  std::int64_t excess() const { return numerator - floor() * denominator; }
};

Fraction scale_of(kit::Node node, std::int64_t axis) {
  const kit::Sizes axes = node.integers("axes");
  const auto index = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
  if (index == axes.size()) {
    return {};
  }
  return {node.integers("scale_numerators")[index], node.integers("scale_denominators")[index]};
}

Fraction source_of(std::int64_t position, std::string_view mode, const AxisTaps& axis, Fraction scale) {
  if (mode == "asymmetric") {
    return {position * scale.denominator, scale.numerator};
  }
  if (mode == "pytorch_half_pixel" && axis.output == 1) {
    return {0, 1};
  }
  if (mode == "align_corners") {
    return {position * (axis.input - 1), std::max<std::int64_t>(axis.output - 1, 1)};
  }
  return {(2 * position + 1) * scale.denominator - scale.numerator, 2 * scale.numerator};
}

std::int64_t nearest(Fraction source, std::string_view rounding) {
  const std::int64_t excess = source.excess();
  bool rounds_up = 2 * excess > source.denominator;
  if (rounding == "round_prefer_ceil") {
    rounds_up = 2 * excess >= source.denominator;
  } else if (rounding == "floor" || rounding == "ceil") {
    rounds_up = rounding == "ceil" && excess > 0;
  }
  return source.floor() + (rounds_up ? 1 : 0);
}

/// Keys's cubic kernel, for a distance of up to 2.
double cubic(double distance, double a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : a * (((distance - 5) * distance + 8) * distance - 4);
}

}  // namespace

kit::Refusal refuse_resize_modes(kit::Node node) {
  const std::string_view mode = node.text("coordinate_transformation_mode");
  if (mode != "half_pixel" && mode != "pytorch_half_pixel" && mode != "asymmetric" && mode != "align_corners") {
    return kit::message("does not transform coordinates by ", mode);
  }
  return node.flag("antialias") || node.flag("exclude_outside") ? "has neither antialias nor exclude_outside" : "";
}

bool keeps_axis(kit::Node node, std::int64_t axis) {
  const Fraction scale = scale_of(node, axis);
  return scale.numerator == scale.denominator;
}

AxisTaps resize_taps(kit::Node node, std::int64_t axis) {
  const std::string_view transform = node.text("coordinate_transformation_mode");
  const std::string_view mode = keeps_axis(node, axis) ? "nearest" : node.text("mode");
  const std::string_view rounding = node.text("nearest_mode");
  const double sharpness = node.real("cubic_coeff_a");
  const Fraction scale = scale_of(node, axis);
  AxisTaps result{.input = node.input(0).size(axis), .output = node.output().size(axis), .taps = {}};
  if (std::max({result.input, result.output, scale.numerator, scale.denominator}) > largest_factor) {
    kit::unsupported("a size, or a term of a scale's fraction, is over ", largest_factor);
  }

  const std::int64_t radius = mode == "cubic" ? 2 : 1;
  result.per_output = mode == "nearest" ? 1 : 2 * radius;
  const auto add = [&](std::int64_t position, double weight) {
    result.taps.push_back({std::clamp<std::int64_t>(position, 0, result.input - 1), static_cast<float>(weight)});
  };
  for (std::int64_t position = 0; position < result.output; ++position) {
    const Fraction source = source_of(position, transform, result, scale);
    if (mode == "nearest") {
      add(nearest(source, rounding), 1);
      continue;
    }
    const double excess = static_cast<double>(source.excess()) / static_cast<double>(source.denominator);
    for (std::int64_t step = 1 - radius; step <= radius; ++step) {
      const double distance = std::abs(static_cast<double>(step) - excess);
      add(source.floor() + step, mode == "cubic" ? cubic(distance, sharpness) : 1 - distance);
    }
  }
  return result;
}

}  // namespace tenon::cpu::spatial
