// GridSample and RoiAlign.
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/strides.hpp"
#include "sampling/sampling_jobs.hpp"

namespace tenon::cuda {
namespace {

SampledImages sampled_images(const kit::Preparation& node) {
  const kit::StridedView input = take_as_it_arrives(node, 0);
  const std::int64_t rank = std::ssize(input.shape) - 2;
  if (rank > SampledImages::most_axes) {
    kit::unsupported("it has ", rank, " spatial axes, and the kernel takes ", SampledImages::most_axes);
  }
  SampledImages images{.channels = input.shape[1],
                       .channel_groups = Divisor(divide_up(input.shape[1], SampledImages::channels_per_thread)),
                       .points = Divisor(kit::product(node.output().shape().subspan(2))),
                       .sample_stride = input.strides[0],
                       .channel_stride = input.strides[1]};
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    images.sizes[axis] = input.shape[rank + 1 - axis];
    images.strides[axis] = input.strides[rank + 1 - axis];
  }
  return images;
}

std::int64_t thread_count(kit::Node node, const SampledImages& images) {
  return node.output().size(0) * images.channel_groups.size() * images.points.size();
}

kit::Refusal refuse_grid_sample(kit::Node node) {
  const DType grid = node.input(1).dtype();
  return is_floating(grid) ? require_floating(node) : kit::message("no arithmetic on ", grid);
}

std::unique_ptr<kit::Prepared> prepare_grid_sample(const kit::Preparation& node) {
  const SampledImages images = sampled_images(node);
  const GridSampleJob job{thread_count(node, images), images, kit::GridSampler(node),
                          static_cast<int>(node.input(0).rank() - 2)};
  return kit::prepared([job](const kit::Call& call) {
    GridSampleJob bound = job;
    bound.images.input = source_of(call.input(0));
    bound.images.result = target_of(call.output());
    bound.grid = source_of(call.input(1));
    launch_each(call, bound);
  });
}

std::unique_ptr<kit::Prepared> prepare_roi_align(const kit::Preparation& node) {
  const SampledImages images = sampled_images(node);
  const RoiAlignJob job{.count = thread_count(node, images),
                        .images = images,
                        .sampler = kit::RoiSampler(node),
                        .takes_largest = node.text("mode") == "max",
                        .batch = node.input(0).size(0),
                        .bins_down = node.output().size(2),
                        .bins_across = Divisor(node.output().size(3))};
  return kit::prepared([job](const kit::Call& call) {
    RoiAlignJob bound = job;
    bound.images.input = source_of(call.input(0));
    bound.images.result = target_of(call.output());
    bound.regions = source_of(call.input(1));
    bound.batch_indices = address<std::int64_t>(call.input(2));
    bound.fault = fault_of(call);
    launch_each(call, bound);
  });
}

}  // namespace

void add_sampling_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("GridSample"), {.supports = refuse_grid_sample, .prepare = prepare_grid_sample});
  registry.kernel(on_cuda("RoiAlign"), {.supports = require_floating, .prepare = prepare_roi_align});
}

}  // namespace tenon::cuda
