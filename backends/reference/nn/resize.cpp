// Resize, one axis at a time.
#include <algorithm>
#include <cmath>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/interpolation.hpp"
#include "nn/kernels.hpp"
#include "tenon/kit/resize.hpp"

namespace tenon::reference::nn {
namespace {

/// For each element of the output along the axis; none where it takes the extrapolation value.
std::vector<Neighbours> sources_of(const kit::ResizedAxis& axis, std::int64_t size) {
  std::vector<Neighbours> sources(size);
  for (std::int64_t element = 0; element < size; ++element) {
    axis.for_each_tap(element, collect(sources[element]));
  }
  return sources;
}

/// Resizes the listed axes in turn. `blend(values, first, neighbours, stride)` gives an element of the result.
template <Wide T, typename Blend>
std::vector<T> resize_axes(const kit::Call& call, const Blend& blend) {
  const kit::Node node = call.node();
  const kit::Sizes axes = node.integers("axes");
  Integers shape(call.input(0).shape().begin(), call.input(0).shape().end());
  std::vector<T> values = read_all<T>(call.input(0));
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::int64_t axis = axes[index];
    kit::ResizedAxis scaling(node, index);
    if (scaling.is_cropped()) {
      const Doubles roi = read_doubles(call.input(1));
      scaling.crop(roi[index], roi[axes.size() + index]);
    }
    if (scaling.is_kept()) {
      continue;
    }
    const std::int64_t size = call.output().size(axis);
    const std::vector<Neighbours> sources = sources_of(scaling, size);
    const AxisSplit split(shape, axis);
    std::vector<T> resized;
    resized.reserve(split.lane_count() * size);
    for (std::int64_t outer = 0; outer < split.outer; ++outer) {
      for (const Neighbours& neighbours : sources) {
        for (std::int64_t inner = 0; inner < split.inner; ++inner) {
          resized.push_back(blend(values, (outer * split.size * split.inner) + inner, neighbours, split.inner));
        }
      }
    }
    values = std::move(resized);
    shape[axis] = size;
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
