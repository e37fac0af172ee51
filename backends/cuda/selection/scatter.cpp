// ScatterElements and ScatterND.
#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"
#include "selection/scatter_jobs.hpp"
#include "selection/sorter.hpp"

namespace tenon::cuda {
namespace {

ScatterJob::Reduction scatter_reduction(kit::Node node) {
  constexpr std::array<std::string_view, 6> names{"none", "add", "mul", "max", "min", "mean"};
  return static_cast<ScatterJob::Reduction>(std::ranges::find(names, node.text("reduction")) - names.begin());
}

kit::Refusal refuse_scatter(kit::Node node) {
  const ScatterJob::Reduction reduction = scatter_reduction(node);
  const DType dtype = node.output().dtype();
  if (reduction == ScatterJob::Reduction::none) {
    return refuse_unmovable(node);
  }
  // The sum for a mean of int64 could overflow.
  if (dtype == DType::boolean || (dtype == DType::int64 && reduction == ScatterJob::Reduction::mean)) {
    return kit::message("no reduction by ", node.text("reduction"), " of ", dtype);
  }
  return require_number(node);
}

ScatterTargetsJob element_targets(kit::Node node) {
  const std::int64_t axis = node.integer("axis");
  kit::StridedView base{view_of(node.input(1).shape()).shape, view_of(node.output().shape()).strides};
  const std::int64_t stride = std::exchange(base.strides[axis], 0);
  return {node.input(1).count(), indexer_of(base), 1, {{node.output().size(axis), stride}}};
}

ScatterTargetsJob tuple_targets(kit::Node node) {
  const kit::Tensor indices = node.input(1);
  const std::int64_t tuple_size = indices.size(-1);
  if (tuple_size > Indexer::most_axes) {
    kit::unsupported("it indexes ", tuple_size, " axes, and the kernel takes ", Indexer::most_axes);
  }
  ScatterTargetsJob job{kit::product(indices.shape().first(indices.rank() - 1)), indexer_of({}),
                        static_cast<int>(tuple_size)};
  const kit::StridedView slices = view_of(node.output().shape().first(tuple_size));
  for (std::int64_t axis = 0; axis < tuple_size; ++axis) {
    job.axes[axis] = {slices.shape[axis], slices.strides[axis]};
  }
  return job;
}

class PreparedScatter final : public kit::Prepared {
 public:
  PreparedScatter(const kit::Preparation& node, ScratchParts scratch)
      : targets_(node.is("ScatterND") ? tuple_targets(node) : element_targets(node)),
        sorter_(1, targets_.count, targets_.count, scratch),
        scatter_{.update_count = targets_.count, .reduction = scatter_reduction(node)} {
    const DType dtype = node.output().dtype();
    const std::int64_t slice_bytes = targets_.count > 0 ? node.input(2).count() / targets_.count * width_of(dtype) : 0;
    scatter_.unit = scatter_.reduction == ScatterJob::Reduction::none ? widest_unit({slice_bytes}) : width_of(dtype);
    scatter_.slice_units = Divisor(slice_bytes / scatter_.unit);
    scatter_.count = targets_.count * (slice_bytes / scatter_.unit);
    const kit::StridedView whole = view_of(node.output().shape());
    data_.add(dtype, 0, whole, 0, whole);
    node.allow_in_place(0, 0);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    data_.run(call);
    if (targets_.count == 0) {
      return;
    }
    ScatterTargetsJob targets = targets_;
    targets.indices = source_of(call.input(1));
    targets.keys = sorter_.keys(call);
    targets.fault = fault_of(call);
    launch_each(call, targets);
    ScatterJob scatter = scatter_;
    scatter.keys = sorter_.run(call).keys;
    scatter.updates = source_of(call.input(2));
    scatter.result = target_of(call.output());
    launch_each(call, scatter);
  }

 private:
  Copies data_;
  ScatterTargetsJob targets_;
  Sorter sorter_;
  ScatterJob scatter_;
};

}  // namespace

void add_scatter_kernels(kit::Registry& registry) {
  const auto prepare = [](const kit::Preparation& node) {
    return std::make_unique<PreparedScatter>(node, ScratchParts());
  };
  for (const char* op : {"ScatterElements", "ScatterND"}) {
    registry.kernel(on_cuda(op, 2), {.supports = refuse_scatter, .prepare = prepare});
  }
}

}  // namespace tenon::cuda
