// The gathers, Trilu, Pad, ConstantOfShape and Range.
#include <algorithm>
#include <cstring>

#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/indexing_jobs.hpp"
#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

using kit::cuda::address;

std::unique_ptr<kit::Prepared> launcher(const GatherJob& job) {
  return kit::prepared([job](const kit::Call& call) {
    GatherJob bound = job;
    bound.data = address(call.input(0));
    bound.indices = source_of(call.input(1));
    bound.result = address(call.output());
    bound.fault = fault_of(call);
    launch_each(call, bound);
  });
}

std::unique_ptr<kit::Prepared> gather(const kit::Preparation& node) {
  const kit::Sizes shape = node.input(0).shape();
  const std::int64_t axis = node.integer("axis");
  const std::int64_t bytes = kit::product(shape.subspan(axis + 1)) * width_of(node.output().dtype());
  const int unit = widest_unit({bytes});
  const Integers units{kit::product(shape.first(axis)), node.input(1).count(), bytes / unit};
  return launcher({kit::product(units), unit, shape[axis], bytes, indexer_of({units, {shape[axis] * bytes, 0, unit}}),
                   indexer_of({units, {0, 1, 0}})});
}

std::unique_ptr<kit::Prepared> gather_elements(const kit::Preparation& node) {
  const std::int64_t axis = node.integer("axis");
  const int width = width_of(node.output().dtype());
  const kit::StridedView indices = view_of(node.input(1).shape());
  kit::StridedView base{indices.shape, take_as_it_arrives(node, 0).strides};
  for (std::int64_t& stride : base.strides) {
    stride *= width;
  }
  const std::int64_t axis_bytes = std::exchange(base.strides[axis], 0);
  return launcher(
      {node.output().count(), width, node.input(0).size(axis), axis_bytes, indexer_of(base), indexer_of(indices)});
}

std::unique_ptr<kit::Prepared> gather_tuples(const kit::Preparation& node) {
  const kit::Sizes tuples = node.input(1).shape().first(node.input(1).rank() - 1);
  const std::int64_t tuple_size = node.input(1).size(-1);
  if (tuple_size > Indexer::most_axes) {
    kit::unsupported("it indexes ", tuple_size, " axes, and the kernel takes ", Indexer::most_axes);
  }
  const std::int64_t batch_rank = node.integer("batch_dims");
  const kit::Sizes batch = node.input(0).shape().subspan(batch_rank);
  const std::int64_t bytes = kit::product(batch.subspan(tuple_size)) * width_of(node.output().dtype());
  const int unit = widest_unit({bytes});
  TupleGatherJob job{kit::product(tuples) * (bytes / unit), unit, static_cast<int>(tuple_size), bytes / unit,
                     kit::product(tuples.subspan(batch_rank))};
  std::ranges::copy(batch.first(tuple_size), job.sizes);
  return kit::prepared([job](const kit::Call& call) {
    TupleGatherJob bound = job;
    bound.data = address(call.input(0));
    bound.indices = address<std::int64_t>(call.input(1));
    bound.result = address(call.output());
    bound.fault = fault_of(call);
    launch_each(call, bound);
  });
}

void triangle(const kit::Call& call) {
  const kit::Tensor output = call.output();
  launch_each(call, TriangleJob{output.count(), width_of(output.dtype()), call.node().flag("upper"), output.size(-2),
                                output.size(-1), address(call.input(0)), address<std::int64_t>(call.input(1)),
                                address(output)});
}

PadJob::Mode pad_mode(std::string_view name) {
  if (name == "constant") {
    return PadJob::Mode::constant;
  }
  if (name == "edge") {
    return PadJob::Mode::edge;
  }
  return name == "wrap" ? PadJob::Mode::wrap : PadJob::Mode::reflect;
}

std::unique_ptr<kit::Prepared> pad(const kit::Preparation& node) {
  const kit::Tensor output = node.output();
  if (output.rank() > Indexer::most_axes) {
    kit::unsupported("it has ", output.rank(), " axes, and the kernel takes ", Indexer::most_axes);
  }
  node.skip_input(1);
  node.skip_inputs_from(3);
  const kit::StridedView input = take_as_it_arrives(node, 0);
  node.make_layout(0, node.arriving_layout(0));
  const kit::Sizes pads = node.integers("pads");
  PadJob job{output.count(), width_of(output.dtype()), pad_mode(node.text("mode"))};
  for (const std::int64_t axis : storage_order(output.rank(), node.arriving_layout(0))) {
    const std::int64_t cropped = std::max<std::int64_t>(-pads[axis], 0);
    const std::int64_t kept = input.shape[axis] - cropped + std::min<std::int64_t>(pads[axis + output.rank()], 0);
    if (kept <= 0 && job.mode != PadJob::Mode::constant) {
      kit::unsupported("axis ", axis, " keeps no element to repeat");
    }
    const std::int64_t bytes = input.strides[axis] * job.unit;
    job.axes[job.rank] = {output.size(axis), std::max<std::int64_t>(pads[axis], 0), kept, bytes};
    job.cropped_bytes += kept > 0 ? cropped * bytes : 0;
    ++job.rank;
  }
  return kit::prepared([job](const kit::Call& call) {
    PadJob bound = job;
    bound.data = address(call.input(0));
    bound.constant = call.input(2) && call.input(2).count() > 0 ? address(call.input(2)) : nullptr;
    bound.result = address(call.output());
    launch_each(call, bound);
  });
}

std::unique_ptr<kit::Prepared> constant_of_shape(const kit::Preparation& node) {
  node.skip_input(0);
  const auto bytes = static_cast<std::int64_t>(node.output().byte_size());
  const int unit = widest_unit({bytes});
  FillJob job{bytes / unit, unit};
  const kit::Tensor value = node.tensor("value");
  for (std::size_t offset = 0; offset < sizeof job.pattern; offset += value.byte_size()) {
    std::memcpy(reinterpret_cast<std::byte*>(&job.pattern) + offset, value.data(), value.byte_size());
  }
  return kit::prepared([job](const kit::Call& call) {
    FillJob bound = job;
    bound.result = address(call.output());
    launch_each(call, bound);
  });
}

kit::Refusal refuse_range(kit::Node node) {
  return node.output().dtype() == DType::float64 ? "no arithmetic on float64" : "";
}

std::unique_ptr<kit::Prepared> range(const kit::Preparation& node) {
  node.skip_input(1);
  return kit::prepared([](const kit::Call& call) {
    const kit::Tensor output = call.output();
    launch_each(call, RangeJob{output.count(), source_of(call.input(0)), source_of(call.input(2)), target_of(output)});
  });
}

}  // namespace

void add_indexing_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("ConstantOfShape"), {.supports = refuse_unmovable, .prepare = constant_of_shape});
  registry.kernel(on_cuda("Gather"), {.supports = refuse_unmovable, .prepare = gather});
  registry.kernel(on_cuda("GatherElements"), {.supports = refuse_unmovable, .prepare = gather_elements});
  registry.kernel(on_cuda("GatherND"), {.supports = refuse_unmovable, .prepare = gather_tuples});
  registry.kernel(on_cuda("Pad"), {.supports = refuse_unmovable, .prepare = pad});
  registry.kernel(on_cuda("Range"), {.supports = refuse_range, .prepare = range});
  registry.kernel(on_cuda("Trilu"), {.supports = refuse_unmovable, .run = triangle});
}

}  // namespace tenon::cuda
