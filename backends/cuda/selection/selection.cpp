// TopK, and the operators whose output has a size that depends on data: NonZero, Compress and NonMaxSuppression.
#include <algorithm>

#include "device/device.hpp"
#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"
#include "kernels/number_types.hpp"
#include "selection/scanner.hpp"
#include "selection/selection_jobs.hpp"
#include "selection/sorter.hpp"

namespace tenon::cuda {
namespace {

using kit::cuda::address;

/// Finds the flags that are not zero. Only their number comes to the host, which waits for it.
class Selector {
 public:
  Selector(std::int64_t flag_count, ScratchParts& scratch)
      : flag_count_(flag_count),
        scanner_({Scan::Kind::count_of_nonzeros, AxisRows({&flag_count, 1}, 0)}, scratch),
        running_counts_(scratch.add<std::int64_t>(flag_count)) {}

  Selected run(const kit::Call& call, Source flags) const {
    if (flag_count_ == 0) {
      return {};
    }
    std::int64_t* const counts = running_counts_.in(call);
    scanner_.run(call, flags, {counts, DType::int64});
    Selected selected{0, flag_count_, counts};
    // A fault of an earlier kernel stays in the stream for the host's own wait, which knows what work it spoils.
    Staging& staging = Device::open(call.device()).stream(kit::cuda::stream_of(call)).staging();
    staging.download(reinterpret_cast<std::byte*>(&selected.count),
                     reinterpret_cast<const std::byte*>(counts + flag_count_ - 1), sizeof selected.count);
    check(staging.finish(), "cudaStreamSynchronize");
    return selected;
  }

 private:
  std::int64_t flag_count_;
  Scanner scanner_;
  ScratchPart<std::int64_t> running_counts_;
};

std::unique_ptr<kit::Prepared> prepare_top_k(const kit::Preparation& node) {
  node.skip_input(1);
  const kit::Tensor input = node.input(0);
  const kit::Tensor output = node.output(0) ? node.output(0) : node.output(1);
  const AxisRows from(input.shape(), node.integer("axis"));
  const AxisRows to(output.shape(), node.integer("axis"));
  ScratchParts scratch;
  const Sorter sorter(from.count, from.length.size(), to.length.size(), scratch);
  scratch.request(node);
  return kit::prepared([=, count = output.count(), is_descending = node.flag("largest")](const kit::Call& call) {
    const kit::Tensor values = call.input(0);
    launch_each(call, RankJob{values.count(), from, is_descending, source_of(values), sorter.keys(call)});
    const Sorter::Sorted sorted = sorter.run(call);
    launch_each(call, TopKJob{count, width_of(values.dtype()), from, to, sorted.keys, sorted.row_length,
                              address(values), address(call.output(0)), address<std::int64_t>(call.output(1))});
  });
}

std::unique_ptr<kit::Prepared> prepare_non_zero(const kit::Preparation& node) {
  const kit::Tensor input = node.input(0);
  if (input.rank() > Indexer::most_axes) {
    kit::unsupported("it has ", input.rank(), " axes, and the kernel takes ", Indexer::most_axes);
  }
  NonZeroJob job{.rank = static_cast<int>(input.rank())};
  std::ranges::transform(input.shape(), job.sizes, [](std::int64_t size) { return Divisor(size); });
  ScratchParts scratch;
  const Selector selector(input.count(), scratch);
  scratch.request(node);
  return kit::prepared([job, selector](const kit::Call& call) {
    NonZeroJob bound = job;
    bound.selected = selector.run(call, source_of(call.input(0)));
    bound.count = bound.selected.count;
    bound.coordinates = address<std::int64_t>(call.size_output(0, Integers{job.rank, bound.count}));
    launch_each(call, bound);
  });
}

std::unique_ptr<kit::Prepared> prepare_compress(const kit::Preparation& node) {
  const kit::Tensor input = node.input(0);
  const Integers shape = node.has("axis") ? view_of(input.shape()).shape : Integers{input.count()};
  const std::int64_t axis = node.has("axis") ? node.integer("axis") : 0;
  const std::int64_t outer = kit::product(kit::Sizes(shape).first(axis));
  const std::int64_t slice_bytes = kit::product(kit::Sizes(shape).subspan(axis + 1)) * width_of(input.dtype());
  const int unit = widest_unit({slice_bytes});
  ScratchParts scratch;
  const Selector selector(node.input(1).count(), scratch);
  scratch.request(node);
  return kit::prepared([=](const kit::Call& call) {
    const Selected selected = selector.run(call, source_of(call.input(1)));
    if (selected.count > shape[axis]) {
      kit::invalid("the condition selects ", selected.count, " indices, which is out of range for size ", shape[axis]);
    }
    Integers kept = shape;
    kept[axis] = selected.count;
    const Integers from{outer, shape[axis], slice_bytes / unit};
    const Integers to{outer, selected.count, slice_bytes / unit};
    launch_each(call, CompressJob{kit::product(to), unit, shape[axis], AxisRows(from, 1), AxisRows(to, 1), selected,
                                  address(call.input(0)), address(call.size_output(0, kept)), fault_of(call)});
  });
}

class PreparedSuppression final : public kit::Prepared {
 public:
  PreparedSuppression(const kit::Preparation& node, ScratchParts scratch)
      : rows_(node.input(1).shape(), 2),
        sorter_(rows_.count, node.input(1).size(2), node.input(1).size(2), scratch),
        selector_(node.input(1).count(), scratch),
        kept_boxes_(scratch.add<std::uint32_t>(node.input(1).count())),
        survives_(scratch.add<std::uint8_t>(node.input(1).count())) {
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const kit::Tensor scores = call.input(1);
    SurvivorsJob survivors{.classes = Divisor(scores.size(1)), .box_count = rows_.length};
    if (scores.count() > 0) {
      launch_each(call, RankJob{scores.count(), rows_, true, source_of(scores), sorter_.keys(call)});
      survivors.keys = sorter_.run(call).keys;
      suppress(call, survivors.keys);
      survivors.selected = selector_.run(call, {survives_.in(call), DType::uint8});
    }
    survivors.count = survivors.selected.count;
    survivors.result = address<std::int64_t>(call.size_output(0, Integers{survivors.count, 3}));
    launch_each(call, survivors);
  }

 private:
  void suppress(const kit::Call& call, const SortKey* keys) const {
    const kit::Tensor scores = call.input(1);
    check(cudaMemsetAsync(survives_.in(call), 0, scores.count(), kit::cuda::stream_of(call)), "cudaMemsetAsync");
    const SuppressionJob job{.count = rows_.count,
                             .classes = Divisor(scores.size(1)),
                             .box_count = scores.size(2),
                             .is_centered = call.node().flag("center_point_box"),
                             .boxes = address<float>(call.input(0)),
                             .scores = address<float>(scores),
                             .most_kept = address<std::int64_t>(call.input(2)),
                             .overlap_threshold = address<float>(call.input(3)),
                             .score_threshold = address<float>(call.input(4)),
                             .keys = keys,
                             .kept_boxes = kept_boxes_.in(call),
                             .survives = survives_.in(call),
                             .fault = fault_of(call)};
    launch_teams(call, job, {SuppressionJob::most_lanes, SuppressionJob::most_lanes});
  }

  AxisRows rows_;
  Sorter sorter_;
  Selector selector_;
  ScratchPart<std::uint32_t> kept_boxes_;
  ScratchPart<std::uint8_t> survives_;
};

}  // namespace

void add_selection_kernels(kit::Registry& registry) {
  constexpr std::uint64_t waits = TENON_KERNEL_NO_CAPTURE;
  const auto suppression = [](const kit::Preparation& node) {
    return std::make_unique<PreparedSuppression>(node, ScratchParts());
  };
  registry.kernel(on_cuda("TopK"), {.supports = require_number, .prepare = prepare_top_k});
  registry.kernel(on_cuda("NonZero"), {.supports = require_number, .prepare = prepare_non_zero, .flags = waits});
  registry.kernel(on_cuda("Compress"), {.supports = refuse_unmovable, .prepare = prepare_compress, .flags = waits});
  registry.kernel(on_cuda("NonMaxSuppression"), {.prepare = suppression, .flags = waits});
}

}  // namespace tenon::cuda
