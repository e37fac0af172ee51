// The shape rule of Resize, which hands each scale to kernels as an exact fraction.
#include <cmath>
#include <utility>

#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"
#include "shape_inference/rules/tensor/lists.hpp"

namespace tenon::rules {
namespace {

constexpr std::size_t roi_input = 1;
constexpr std::size_t scales_input = 2;
constexpr std::size_t sizes_input = 3;

struct Fraction {
  Dim numerator = 1;
  Dim denominator = 1;
};

/// One axis of the output.
struct Resized {
  Dim size;
  Fraction scale;
};

/// The first convergent of the scale's continued fraction that rounds to the same float32. The float 0.7 is a little
/// under 7/10, but its author meant ten pixels to become seven.
Fraction intended_fraction(double scale) {
  if (!(scale >= 0x1p-31 && scale <= 0x1p31)) {  // NOLINT(readability-simplify-boolean-expr): NaN must fail too.
    invalid("a scale must be positive, and within a factor of 2^31 of 1, got {}", static_cast<float>(scale));
  }
  const int shift = std::max(23 - std::ilogb(scale), 0);
  auto dividend = static_cast<std::int64_t>(std::ldexp(scale, shift));
  std::int64_t divisor = std::int64_t{1} << shift;
  std::int64_t numerator = 1;
  std::int64_t denominator = 0;
  std::int64_t last_numerator = 0;
  std::int64_t last_denominator = 1;
  do {
    const std::int64_t term = dividend / divisor;
    dividend = std::exchange(divisor, dividend % divisor);
    last_numerator = std::exchange(numerator, term * numerator + last_numerator);
    last_denominator = std::exchange(denominator, term * denominator + last_denominator);
  } while (divisor != 0 &&
           static_cast<float>(static_cast<double>(numerator) / static_cast<double>(denominator)) != scale);
  return {numerator, denominator};
}

/// The floor of size times scale, multiplied in float32 as ONNX Runtime does: 0.7 takes 10 pixels to 7, but 1.3 takes
/// 90 to 116. A symbolic size gets an expression only where the fraction is sure to give the same.
Dim scaled_size(Rule& rule, const Dim& size, double scale, const Fraction& fraction) {
  const Dim numerator = size * fraction.numerator;
  const double intended =
      static_cast<double>(fraction.numerator.constant()) / static_cast<double>(fraction.denominator.constant());
  if (scale != intended && size.is_constant()) {
    return static_cast<std::int64_t>(static_cast<float>(size.constant()) * static_cast<float>(scale));
  }
  // Rounding to float32 makes up for a relative shortfall of under 2^-25, and below 2^22 it crosses no integer.
  const bool follows_fraction =
      scale == intended || (scale > intended * (1 - 0x1p-25) && rule.assume(at_most(numerator, 1 << 22)));
  return follows_fraction ? floor_divide(numerator, fraction.denominator) : rule.unknown();
}

std::vector<Resized> by_scales(Rule& rule, const Shape& sizes) {
  std::vector<Resized> axes;
  if (rule.has_shape(scales_input)) {
    require_shape(rule, "scales", scales_input, {std::ssize(sizes)});
  }
  if (rule.type(scales_input).constant) {
    for (const double value : rule.doubles(scales_input)) {
      const Fraction scale = intended_fraction(value);
      axes.push_back({scaled_size(rule, sizes[axes.size()], value, scale), scale});
    }
  }
  while (axes.size() < sizes.size()) {
    axes.push_back({rule.unknown(), {}});
  }
  return axes;
}

/// Gives every axis the smallest or the largest of their scales, and rounds the sizes half up.
void keep_aspect_ratio(Rule& rule, const Shape& sizes, bool smallest, std::vector<Resized>& axes) {
  const std::vector<Resized> requested = axes;
  Fraction common = requested.front().scale;
  for (const Resized& axis : requested) {
    rule.require_at_least("a size whose aspect ratio is kept", axis.scale.denominator, 1);
    const Dim own = axis.scale.numerator * common.denominator;
    const Dim held = common.numerator * axis.scale.denominator;
    const Dim wins = smallest ? is_less(own, held) : is_less(held, own);
    common = {select(wins, axis.scale.numerator, common.numerator),
              select(wins, axis.scale.denominator, common.denominator)};
  }
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis].scale = common;
    for (std::size_t other = 0; other < axes.size(); ++other) {
      if (other != axis) {
        const Fraction& scale = requested[other].scale;
        const Dim size = floor_divide(2 * sizes[axis] * scale.numerator + scale.denominator, 2 * scale.denominator);
        axes[axis].size = smallest ? min(axes[axis].size, size) : max(axes[axis].size, size);
      }
    }
  }
}

std::vector<Resized> by_sizes(Rule& rule, const Shape& sizes) {
  std::vector<Resized> axes;
  for (const Dim& size : listed_sizes(rule, "sizes", sizes_input, sizes.size())) {
    axes.push_back({size, {size, sizes[axes.size()]}});
  }
  if (!rule.has_values(sizes_input) || axes.empty()) {
    return axes;
  }
  const std::string& policy = rule.attributes().text("keep_aspect_ratio_policy");
  if (policy != "stretch") {
    keep_aspect_ratio(rule, sizes, policy == "not_larger", axes);
  }
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].size != sizes[axis]) {
      rule.require(either(at_least(sizes[axis], 1), equal(axes[axis].size, 0)), "an empty axis cannot be resized to {}",
                   {axes[axis].size});
    }
  }
  return axes;
}

/// Opset 11 has no way to omit `scales` but to pass an empty tensor, and exporters kept the habit.
bool is_given(const Rule& rule, std::size_t input) {
  return rule.has_input(input) && (!rule.has_shape(input) || product(rule.shape(input)) != 0);
}

Integers resized_axes(const Rule& rule) {
  if (rule.attributes().has("axes") && !rule.attributes().integers("axes").empty()) {
    return Rule::axes(rule.attributes().integers("axes"), rule.rank(0));
  }
  return first_axes(rule.shape(0).size());
}

std::vector<Resized> resize_axes(Rule& rule, const Shape& sizes) {
  const bool has_scales = is_given(rule, scales_input);
  const bool has_sizes = is_given(rule, sizes_input);
  if (!has_scales && !has_sizes && !sizes.empty()) {
    invalid("one of scales and sizes must be given, got neither");
  }
  if (has_scales && has_sizes) {
    // Lengths that are not numbers yet may still turn out to be 0.
    const std::int64_t scale_count = Rule::number(product(rule.shape(scales_input)));
    const std::int64_t size_count = Rule::number(product(rule.shape(sizes_input)));
    invalid("only one of scales and sizes may be given, got {} scales and {} sizes", scale_count, size_count);
  }
  if (has_scales) {
    return by_scales(rule, sizes);
  }
  return has_sizes ? by_sizes(rule, sizes) : std::vector<Resized>{};
}

}  // namespace

void resize(Rule& rule) {
  Shape output = rule.shape(0);
  const Integers axes = resized_axes(rule);
  Shape sizes;
  for (const std::int64_t axis : axes) {
    sizes.push_back(output[axis]);
  }
  const std::vector<Resized> resized = resize_axes(rule, sizes);
  Shape numerators;
  Shape denominators;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    output[axes[index]] = resized[index].size;
    numerators.push_back(resized[index].scale.numerator);
    denominators.push_back(resized[index].scale.denominator);
  }
  rule.set_shape(0, output);
  rule.resolve("axes", axes);
  const bool has_known_scales = is_given(rule, scales_input) && rule.type(scales_input).constant;
  if (has_known_scales || (is_given(rule, sizes_input) && rule.has_values(sizes_input)) || axes.empty()) {
    rule.resolve("scale_numerators", numerators);
    rule.resolve("scale_denominators", denominators);
  }
  if (rule.attributes().text("coordinate_transformation_mode") == "tf_crop_and_resize") {
    if (!rule.has_input(roi_input)) {
      invalid("tf_crop_and_resize needs the input roi");
    }
    require_shape(rule, "roi", roi_input, {2 * std::ssize(axes)});
  }
}

}  // namespace tenon::rules
