// The geometry of a window that slides over spatial axes, which convolutions and pools share.
#include "shape_inference/rules/nn/window.hpp"

#include <algorithm>
#include <utility>

#include "shape_inference/rules/nn/operands.hpp"

namespace tenon::rules {
namespace {

constexpr std::string_view too_short = "a spatial size must be at least {} to hold the kernel, got {}";

std::string_view auto_pad(const Rule& rule) {
  return rule.attributes().has("auto_pad") ? std::string_view(rule.attributes().text("auto_pad")) : "NOTSET";
}

/// The shortest input that holds one window. Each further stride of input adds another.
Dim shortest_input(Window& window, std::size_t axis, bool ceil_mode) {
  const Dim overhang = window.extent(axis) - window.pad_after(axis);
  if (!ceil_mode) {
    return overhang - window.pad_before(axis);
  }
  // The last window may reach up to a stride less one past the padding, but must not start in the padding.
  return max(overhang - window.strides[axis], 0) + 1 - window.pad_before(axis);
}

/// Where a single element would do, an empty input gives an empty output.
Dim whole_windows(Rule& rule, Window& window, std::size_t axis, const Dim& size) {
  const Dim shortest = shortest_input(window, axis, false);
  rule.require(either(at_least(size, shortest), at_most(shortest, 1)), too_short, {shortest, size});
  return floor_divide(size - shortest, window.strides[axis]) + 1;
}

/// An input too short for one whole window has as many as under ceil_mode: one that overhangs, or none. ONNX's own
/// inference and ONNX Runtime come to this by rounding toward zero.
Dim pool_windows(Rule& rule, Window& window, std::size_t axis, const Dim& size) {
  const std::int64_t stride = window.strides[axis];
  const Dim for_whole = shortest_input(window, axis, false);
  const Dim for_part = shortest_input(window, axis, true);
  const bool ceil_mode = rule.attributes().flag("ceil_mode");
  rule.require(at_least(size, for_part - stride), too_short, {ceil_mode ? for_part : for_whole, size});
  Dim with_part = floor_divide(size - for_part, stride) + 1;
  if (ceil_mode) {
    return with_part;
  }
  Dim whole = floor_divide(size - for_whole, stride) + 1;
  if (stride == 1 || proves(at_most(for_whole, 1)) || rule.assume(at_least(size, for_whole))) {
    return whole;
  }
  return max(whole, min(with_part, min(size, 1)));
}

/// The spatial part of output_shape, which some exporters write with the batch and the channels in front.
Shape requested_sizes(const Rule& rule, std::size_t spatial_rank) {
  if (!rule.attributes().has("output_shape") || rule.attributes().integers("output_shape").empty()) {
    return {};
  }
  const std::size_t skipped = rule.attributes().integers("output_shape").size() == spatial_rank + 2 ? 2 : 0;
  const Integers sizes = list_attribute(rule, "output_shape", spatial_rank + skipped, 0);
  return {sizes.begin() + static_cast<std::ptrdiff_t>(skipped), sizes.end()};
}

}  // namespace

Window::Window(Rule& rule, Shape kernel_shape)
    : kernel(std::move(kernel_shape)),
      strides(list_attribute(rule, "strides", kernel.size(), 1)),
      dilations(list_attribute(rule, "dilations", kernel.size(), 1)) {
  const Integers declared = list_attribute(rule, "pads", 2 * kernel.size(), 0);
  pads.assign(declared.begin(), declared.end());
  if (auto_pad(rule) != "NOTSET" && std::ranges::any_of(declared, [](std::int64_t pad) { return pad != 0; })) {
    invalid("pads {} cannot be combined with auto_pad {}", to_string(pads), auto_pad(rule));
  }
  for (const Dim& size : kernel) {
    rule.require_at_least("a kernel size", size, 1);
  }
}

void Window::share_padding(std::size_t axis, const Dim& total, bool upper) {
  const Dim half = floor_divide(total, 2);
  pad_before(axis) = upper ? half : total - half;
  pad_after(axis) = upper ? total - half : half;
}

void Window::resolve(Rule& rule) const {
  rule.resolve("kernel_shape", kernel);
  rule.resolve("strides", strides);
  rule.resolve("dilations", dilations);
  rule.resolve("pads", pads);
}

Shape declared_kernel(const Rule& rule, std::size_t spatial_rank) {
  const std::size_t count = rule.attributes().integers("kernel_shape").size();
  if (count != spatial_rank) {
    invalid("kernel_shape must have one value for each of the {} spatial axes, got {}", spatial_rank, count);
  }
  const Integers sizes = list_attribute(rule, "kernel_shape", spatial_rank, 1);
  checked_count(sizes);
  return {sizes.begin(), sizes.end()};
}

Shape slide_window(Rule& rule, const Shape& sizes, Shape kernel) {
  Window window(rule, std::move(kernel));
  const auto count_windows = rule.attributes().has("ceil_mode") ? pool_windows : whole_windows;
  Shape counts;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim& size = sizes[axis];
    const std::int64_t stride = window.strides[axis];
    if (auto_pad(rule).starts_with("SAME")) {
      counts.push_back(ceil_divide(size, stride));
      const Dim total = max(window.extent(axis) - 1 - modulo(size - 1, stride), 0);
      window.share_padding(axis, total, auto_pad(rule) == "SAME_UPPER");
    } else {
      counts.push_back(count_windows(rule, window, axis, size));
    }
  }
  window.resolve(rule);
  return counts;
}

Shape spread_window(Rule& rule, const Shape& sizes, Shape kernel) {
  Window window(rule, std::move(kernel));
  const Integers declared_extra = list_attribute(rule, "output_padding", sizes.size(), 0);
  const Shape requested = requested_sizes(rule, sizes.size());
  Shape extra(declared_extra.begin(), declared_extra.end());
  Shape result;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim full = (sizes[axis] - 1) * window.strides[axis] + window.extent(axis) + extra[axis];
    if (requested.empty() && !auto_pad(rule).starts_with("SAME")) {
      result.push_back(full - window.pad_before(axis) - window.pad_after(axis));
      rule.require_at_least("an output size", result.back(), 0);
    } else {
      result.push_back(requested.empty() ? sizes[axis] * window.strides[axis] : requested[axis]);
      window.share_padding(axis, max(full - result.back(), 0), auto_pad(rule) == "SAME_UPPER");
      extra[axis] = extra[axis] + max(result.back() - full, 0);
    }
  }
  window.resolve(rule);
  rule.resolve("output_padding", extra);
  return result;
}

}  // namespace tenon::rules
