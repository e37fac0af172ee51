// Resize, one axis at a time.
#include <algorithm>
#include <cmath>
#include <optional>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/interpolation.hpp"
#include "nn/kernels.hpp"

namespace tenon::reference::nn {
namespace {

/// How one axis is resized. The scale is kept as a fraction, and each coordinate takes one division, so that a
/// point that lies on an element, or halfway between two, is found there exactly.
struct ResizedAxis {
  std::int64_t input_size;
  std::int64_t output_size;
  double numerator;
  double denominator;
  double roi_start = 0;
  double roi_end = 1;
};

/// The point of the input that an element of the output stands for; none if it is outside the cropped region of
/// interest.
std::optional<double> source_point(std::string_view mode, const ResizedAxis& axis, std::int64_t element) {
  const auto target = static_cast<double>(element);
  const auto size = static_cast<double>(axis.input_size);
  const bool is_single = axis.output_size == 1;
  if (mode == "asymmetric") {
    return target * axis.denominator / axis.numerator;
  }
  if (mode == "tf_half_pixel_for_nn") {
    return (target + 0.5) * axis.denominator / axis.numerator;
  }
  if (mode == "align_corners" || mode == "tf_crop_and_resize") {
    const double single = mode == "align_corners" ? 0 : (size - 1) / 2;
    const double along = is_single ? single : target * (size - 1) / static_cast<double>(axis.output_size - 1);
    const double point = (axis.roi_start * (size - 1)) + (along * (axis.roi_end - axis.roi_start));
    return mode == "align_corners" || (point >= 0 && point <= size - 1) ? std::optional(point) : std::nullopt;
  }
  if (mode == "pytorch_half_pixel" && is_single) {
    return 0;
  }
  double doubled = (((2 * target) + 1) * axis.denominator) - axis.numerator;
  if (mode == "half_pixel_symmetric") {
    doubled += (size * axis.numerator) - (static_cast<double>(axis.output_size) * axis.denominator);
  }
  return doubled / (2 * axis.numerator);
}

std::int64_t nearest_element(std::string_view rounding, double point) {
  if (rounding == "floor" || rounding == "round_prefer_ceil") {
    return static_cast<std::int64_t>(std::floor(rounding == "floor" ? point : point + 0.5));
  }
  return static_cast<std::int64_t>(std::ceil(rounding == "ceil" ? point : point - 0.5));
}

/// The elements under a linear or cubic filter. Antialiasing widens it by as much as the axis shrinks.
Neighbours filter(kit::Node node, const ResizedAxis& axis, double point) {
  const bool is_cubic = node.text("mode") == "cubic";
  const double coefficient = node.real("cubic_coeff_a");
  const double width = node.flag("antialias") ? std::max(axis.denominator / axis.numerator, 1.0) : 1;
  const double radius = is_cubic ? 2 * width : width;
  Neighbours neighbours;
  for (std::int64_t offset = nearest_element("ceil", point - radius); static_cast<double>(offset) <= point + radius;
       ++offset) {
    const double distance = (static_cast<double>(offset) - point) / width;
    neighbours.push_back({offset, is_cubic ? cubic_weight(distance, coefficient) : linear_weight(distance)});
  }
  if (node.flag("exclude_outside")) {
    neighbours = inside(std::move(neighbours), axis.input_size);
  }
  double total = 0;
  for (const Neighbour& neighbour : neighbours) {
    total += neighbour.weight;
  }
  for (Neighbour& neighbour : neighbours) {
    neighbour.weight /= total;
  }
  return neighbours;
}

/// For each element of the output along the axis; none where it takes the extrapolation value.
std::vector<Neighbours> sources_of(kit::Node node, const ResizedAxis& axis) {
  std::vector<Neighbours> sources(axis.output_size);
  for (std::int64_t element = 0; element < axis.output_size; ++element) {
    const std::optional<double> point = source_point(node.text("coordinate_transformation_mode"), axis, element);
    if (!point) {
      continue;
    }
    sources[element] = node.text("mode") == "nearest"
                           ? Neighbours{{nearest_element(node.text("nearest_mode"), *point), 1}}
                           : filter(node, axis, *point);
    for (Neighbour& neighbour : sources[element]) {
      neighbour.offset = std::clamp<std::int64_t>(neighbour.offset, 0, axis.input_size - 1);
    }
  }
  return sources;
}

/// Resizes the listed axes in turn. `blend(values, first, neighbours, stride)` gives an element of the result.
template <Wide T, typename Blend>
std::vector<T> resize_axes(const kit::Call& call, const Blend& blend) {
  const kit::Node node = call.node();
  const kit::Sizes axes = node.integers("axes");
  const bool is_cropped = node.text("coordinate_transformation_mode") == "tf_crop_and_resize";
  const Doubles roi = is_cropped ? read_doubles(call.input(1)) : Doubles();
  Integers shape(call.input(0).shape().begin(), call.input(0).shape().end());
  std::vector<T> values = read_all<T>(call.input(0));
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::int64_t axis = axes[index];
    const ResizedAxis scaling{shape[axis],
                              call.output().size(axis),
                              static_cast<double>(node.integers("scale_numerators")[index]),
                              static_cast<double>(node.integers("scale_denominators")[index]),
                              is_cropped ? roi[index] : 0,
                              is_cropped ? roi[axes.size() + index] : 1};
    if (scaling.numerator == scaling.denominator && scaling.roi_start == 0 && scaling.roi_end == 1) {
      continue;
    }
    const std::vector<Neighbours> sources = sources_of(node, scaling);
    const AxisSplit split(shape, axis);
    std::vector<T> resized;
    resized.reserve(split.lane_count() * scaling.output_size);
    for (std::int64_t outer = 0; outer < split.outer; ++outer) {
      for (const Neighbours& neighbours : sources) {
        for (std::int64_t inner = 0; inner < split.inner; ++inner) {
          resized.push_back(blend(values, (outer * split.size * split.inner) + inner, neighbours, split.inner));
        }
      }
    }
    values = std::move(resized);
    shape[axis] = scaling.output_size;
  }
  return values;
}

/// The integer of this type that is nearest to the value.
double saturate(DType dtype, double value) {
  const double limit = std::ldexp(1, dtype == DType::boolean ? 1 : bits_of(dtype) - (is_signed(dtype) ? 1 : 0));
  return std::clamp(std::nearbyint(value), is_signed(dtype) ? -limit : 0, std::floor(std::nextafter(limit, 0.0)));
}

void resize(const kit::Call& call) {
  const DType dtype = call.output().dtype();
  const double outside = call.node().real("extrapolation_value");
  if (call.node().text("mode") == "nearest" && !is_float(dtype)) {
    // Copied as integers, since a double cannot hold every one of 64 bits.
    const auto filler = read_one<std::uint64_t>(Doubles{saturate(dtype, outside)});
    const auto copy = [filler](const auto& values, std::int64_t first, const Neighbours& from, std::int64_t stride) {
      return from.empty() ? filler : values[first + (from[0].offset * stride)];
    };
    write_all(call.output(), resize_axes<std::uint64_t>(call, copy));
    return;
  }
  const auto blend = [outside](const Doubles& values, std::int64_t first, const Neighbours& from, std::int64_t stride) {
    return from.empty() ? outside : interpolate(values, first, from, stride);
  };
  Doubles values = resize_axes<double>(call, blend);
  if (!is_float(dtype)) {
    std::ranges::transform(values, values.begin(), [dtype](double value) { return saturate(dtype, value); });
  }
  write_all(call.output(), values);
}

}  // namespace

void add_resize_kernels(kit::Registry& registry) { registry.kernel({"", "Resize", 2}, resize); }

}  // namespace tenon::reference::nn
