// Resize, of up to three neighbouring axes, in either layout.
#include <algorithm>
#include <limits>
#include <map>

#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"
#include "sampling/resize_jobs.hpp"

namespace tenon::cuda {
namespace {

bool crops(kit::Node node) { return node.text("coordinate_transformation_mode") == "tf_crop_and_resize"; }
bool only_copies(kit::Node node) { return node.text("mode") == "nearest" && !crops(node); }

kit::Refusal refuse_resize(kit::Node node) {
  if (only_copies(node)) {
    return refuse_unmovable(node);
  }
  const DType dtype = node.output().dtype();
  return is_floating(dtype) ? "" : kit::message("no interpolation of ", dtype);
}

/// By the axis of the tensor. Those that surely stay as they are have no entry.
std::map<std::int64_t, ResizeTapsJob::Axis> resized_axes(kit::Node node) {
  std::map<std::int64_t, ResizeTapsJob::Axis> resized;
  const kit::Sizes axes = node.integers("axes");
  const kit::Tensor roi = node.input(1);
  const bool knows_roi = crops(node) && roi.is_constant() && roi.dtype() == DType::float32;
  for (std::int64_t index = 0; index < std::ssize(axes); ++index) {
    kit::ResizedAxis scaling(node, index);
    const std::int64_t end = std::ssize(axes) + index;
    if (knows_roi) {
      scaling.crop(node.constant<float>(roi)[index], node.constant<float>(roi)[end]);
    }
    if (!scaling.is_kept() || (crops(node) && !knows_roi)) {
      resized[axes[index]] = {.scaling = scaling, .width = scaling.most_taps(), .roi_start = index, .roi_end = end};
    }
  }
  return resized;
}

std::unique_ptr<kit::Prepared> prepare_resize(const kit::Preparation& node) {
  const kit::Tensor input = node.input(0);
  const kit::Tensor output = node.output();
  if (input.count() == 0 || std::ranges::any_of(input.shape(), [](std::int64_t size) {
        return size > std::numeric_limits<std::int32_t>::max();
      })) {
    kit::unsupported("the input is empty, or has an axis of 2^31 elements");
  }
  node.skip_inputs_from(crops(node) ? 2 : 1);
  auto resized = resized_axes(node);
  const tenon_layout* layout = resized.contains(1) ? nullptr : node.arriving_layout(0);
  node.want_layout(0, layout);
  node.make_layout(0, layout);

  // The job's three axes end with the innermost that is resized.
  Integers order = storage_order(input.rank(), layout);
  std::int64_t inner = 1;
  for (; !order.empty() && !resized.contains(order.back()); order.pop_back()) {
    inner *= input.size(order.back());
  }
  ResizeTapsJob listing;
  ResizeJob job{.count = output.count(), .extrapolation_value = node.real("extrapolation_value")};
  std::int64_t tap_count = 0;
  for (int slot = resized_axis_count - 1; slot >= 0; --slot) {
    ResizeTapsJob::Axis& axis = listing.axes[slot];
    std::int64_t inputs = 1;
    // The axes before the outermost that is resized count as images.
    if (!resized.empty()) {
      if (const auto entry = resized.extract(order.back())) {
        axis = entry.mapped();
      }
      inputs = input.size(order.back());
      axis.outputs = output.size(order.back());
      order.pop_back();
    }
    axis.first_tap = tap_count;
    job.axes[slot] = {Divisor(axis.outputs), inputs, static_cast<int>(axis.width), tap_count};
    tap_count += axis.outputs * axis.width;
    listing.count += axis.outputs;
  }
  if (!resized.empty()) {
    kit::unsupported("the resized axes span more than ", resized_axis_count);
  }
  if (only_copies(node)) {
    const std::int64_t bytes = inner * width_of(output.dtype());
    job.unit = widest_unit({bytes});
    job.count = job.count / inner * (bytes / job.unit);
    inner = bytes / job.unit;
  }
  job.inner = Divisor(inner);
  node.request_scratch(tap_count * sizeof(ResizeTap));

  return kit::prepared([listing, job](const kit::Call& call) {
    ResizeTapsJob bound_listing = listing;
    bound_listing.roi = source_of(call.input(1));
    bound_listing.taps = kit::cuda::scratch_of<ResizeTap>(call);
    launch_each(call, bound_listing);
    ResizeJob bound = job;
    bound.taps = bound_listing.taps;
    bound.input = source_of(call.input(0));
    bound.result = target_of(call.output());
    launch_each(call, bound);
  });
}

}  // namespace

void add_resize_kernel(kit::Registry& registry) {
  registry.kernel(on_cuda("Resize", 2), {.supports = refuse_resize, .prepare = prepare_resize});
}

}  // namespace tenon::cuda
