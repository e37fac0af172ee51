// Reads the windows of a node from its resolved facts.
#include "base/windows.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t largest_extent = std::int64_t{1} << 20;

}  // namespace

Windows windows_of(kit::Node node) {
  const kit::Tensor input = node.input(0);
  if (input.count() == 0) {
    kit::unsupported("the input is empty");
  }
  Windows windows{.batch = input.size(0)};
  const std::array axes{&windows.depth, &windows.height, &windows.width};
  const auto spatial = static_cast<std::size_t>(input.rank() - 2);
  for (std::size_t index = 0; index < spatial; ++index) {
    Axis& axis = *axes.at(axes.size() - spatial + index);
    axis = {
        .input = input.shape()[index + 2],
        .output = node.output().shape()[index + 2],
        .kernel = node.integers("kernel_shape")[index],
        .stride = node.integers("strides")[index],
        .dilation = node.integers("dilations")[index],
        .pad_begin = node.integers("pads")[index],
        .pad_end = node.integers("pads")[index + spatial],
    };
    if (std::max({axis.kernel, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end}) > largest_extent) {
      kit::unsupported("a kernel size, stride, dilation or pad is over ", largest_extent);
    }
    if (axis.pad_begin < 0 || axis.pad_end < 0) {
      kit::unsupported("a pad is negative");
    }
  }
  return windows;
}

Windows pool_windows_of(kit::Node node) {
  const Windows windows = windows_of(node);
  for (const Axis& axis : {windows.depth, windows.height, windows.width}) {
    for (std::int64_t window = 0; window < axis.output; ++window) {
      if (axis.taps_inside(window).size() == 0) {
        kit::unsupported("a window holds nothing but padding");
      }
    }
  }
  return windows;
}

}  // namespace tenon::cpu
