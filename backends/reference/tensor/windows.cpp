// Kernels that cut tensors apart, join them and pad them.
#include <algorithm>
#include <string_view>
#include <vector>

#include "indices.hpp"
#include "tenon/kit/strides.hpp"
#include "tensor/kernels.hpp"
#include "tensor/target.hpp"

namespace tenon::reference {
namespace {

void concat(const kit::Call& call) {
  const AxisSplit whole(call.output().shape(), call.node().integer("axis"));
  const Target target(call.output());
  std::int64_t start = 0;
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    const std::int64_t run = call.input(input).count() / whole.outer;
    for (std::int64_t outer = 0; outer < whole.outer; ++outer) {
      target.copy((outer * whole.size * whole.inner) + start, call.input(input), outer * run, run);
    }
    start += run;
  }
}

void split(const kit::Call& call) {
  const AxisSplit whole(call.input(0).shape(), call.node().integer("axis"));
  std::int64_t start = 0;
  for (std::size_t output = 0; output < call.output_count(); ++output) {
    const Target target(call.output(output));
    const std::int64_t run = call.output(output).count() / whole.outer;
    for (std::int64_t outer = 0; outer < whole.outer; ++outer) {
      target.copy(outer * run, call.input(0), (outer * whole.size * whole.inner) + start, run);
    }
    start += run;
  }
}

void slice(const kit::Call& call) {
  std::vector<std::int64_t> strides = kit::contiguous_strides(call.input(0).shape());
  const std::int64_t first = offset_of(call.node().integers("starts"), strides);
  const kit::Sizes steps = call.node().integers("steps");
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] *= call.output().shape()[axis] > 1 ? steps[axis] : 0;
  }
  Target(call.output()).copy_strided(call.input(0), call.output().shape(), strides, first);
}

constexpr std::int64_t outside = -1;

/// The coordinate in [0, size) that stands in for any other, or `outside` for the constant.
std::int64_t folded(std::string_view mode, std::int64_t coordinate, std::int64_t size) {
  const auto wrapped = [&](std::int64_t period) { return ((coordinate % period) + period) % period; };
  if (coordinate >= 0 && coordinate < size) {
    return coordinate;
  }
  if (mode == "constant") {
    return outside;
  }
  if (mode == "edge" || size == 1) {
    return std::clamp<std::int64_t>(coordinate, 0, size - 1);
  }
  if (mode == "wrap") {
    return wrapped(size);
  }
  const std::int64_t period = 2 * (size - 1);
  return std::min(wrapped(period), period - wrapped(period));
}

/// For each coordinate along one axis of the output, the input's.
Index padded_axis(std::string_view mode, std::int64_t size, std::int64_t begin, std::int64_t end) {
  const std::int64_t cropped = std::max<std::int64_t>(-begin, 0);
  const std::int64_t kept = size - cropped + std::min<std::int64_t>(end, 0);
  Index sources;
  for (std::int64_t coordinate = 0; coordinate < size + begin + end; ++coordinate) {
    const std::int64_t source = folded(mode, coordinate - std::max<std::int64_t>(begin, 0), kept);
    sources.push_back(source == outside ? outside : source + cropped);
  }
  return sources;
}

void pad_with(const kit::Call& call, std::string_view mode, kit::Tensor value) {
  const kit::Sizes shape = call.input(0).shape();
  const kit::Sizes pads = call.node().integers("pads");
  std::vector<Index> sources(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    sources[axis] = padded_axis(mode, shape[axis], pads[axis], pads[shape.size() + axis]);
  }

  const Target target(call.output());
  if (value) {
    target.fill(value);
  } else {
    target.clear();
  }
  const std::vector<std::int64_t> strides = kit::contiguous_strides(shape);
  Index source(shape.size());
  std::int64_t position = 0;
  for (const Index& index : Indices(call.output().shape())) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      source[axis] = sources[axis][index[axis]];
    }
    if (std::ranges::count(source, outside) == 0) {
      target.copy(position, call.input(0), offset_of(source, strides));
    }
    ++position;
  }
}

void pad(const kit::Call& call) { pad_with(call, call.node().text("mode"), call.input(2)); }

void center_crop_pad(const kit::Call& call) { pad_with(call, "constant", {}); }

}  // namespace

void add_window_kernels(kit::Registry& registry) {
  registry.kernel({"", "Concat", 2}, concat);
  registry.kernel("Split", split);
  registry.kernel("Slice", slice);
  registry.kernel("Pad", pad);
  registry.kernel("CenterCropPad", center_crop_pad);
}

}  // namespace tenon::reference
