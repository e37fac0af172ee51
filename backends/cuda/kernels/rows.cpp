// Softmax, LogSoftmax, LayerNormalization, RMSNormalization, the reductions, ArgMax and ArgMin.
#include <algorithm>
#include <utility>

#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/row_jobs.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {
namespace {

kit::Refusal refuse_unless_floating(kit::Tensor operand) {
  return !operand || is_floating(operand.dtype()) ? "" : kit::message("no arithmetic on ", operand.dtype());
}

kit::Refusal refuse_unless_all_floating(kit::Node node) {
  kit::Refusal refusal;
  for (std::size_t index = 0; refusal.empty() && index < std::max(node.input_count(), node.output_count()); ++index) {
    refusal = refuse_unless_floating(node.input(index));
    refusal = refusal.empty() ? refuse_unless_floating(node.output(index)) : refusal;
  }
  return refusal;
}

std::unique_ptr<kit::Prepared> softmax(const kit::Preparation& node) {
  const tenon_layout* layout = node.arriving_layout(0);
  kit::StridedView starts = take_as_it_arrives(node, 0);
  node.make_layout(0, layout);
  node.allow_in_place(0, 0);
  const std::int64_t axis = node.integer("axis");
  const std::int64_t length = std::exchange(starts.shape[axis], 1);
  const SoftmaxJob job{{kit::product(starts.shape), length},
                       indexer_of(starts.permuted(storage_order(starts.shape.size(), layout))),
                       starts.strides[axis],
                       node.is("LogSoftmax")};
  return kit::prepared([job](const kit::Call& call) {
    SoftmaxJob bound = job;
    bound.input = source_of(call.input(0));
    bound.result = target_of(call.output());
    launch_teams(call, bound, team_for(bound));
  });
}

std::unique_ptr<kit::Prepared> normalization(const kit::Preparation& node) {
  const kit::Sizes shape = node.input(0).shape();
  const auto axis = static_cast<std::size_t>(node.integer("axis"));
  if (node.input(0).count() == 0) {
    kit::unsupported("the rows are empty");
  }
  const auto factor = [&](std::size_t input) {
    return view_of(node.input(input) ? node.input(input).shape() : kit::Sizes()).broadcast(shape);
  };
  const kit::StridedView scale = factor(1);
  const kit::StridedView bias = factor(2);
  const NormalizationJob job{{kit::product(shape.first(axis)), kit::product(shape.subspan(axis))},
                             node.real("epsilon"),
                             node.is("LayerNormalization"),
                             indexer_of(scale.axes(0, axis)),
                             indexer_of(scale.axes(axis, shape.size())),
                             indexer_of(bias.axes(0, axis)),
                             indexer_of(bias.axes(axis, shape.size()))};
  return kit::prepared([job](const kit::Call& call) {
    NormalizationJob bound = job;
    bound.input = source_of(call.input(0));
    bound.scale = source_of(call.input(1));
    bound.bias = source_of(call.input(2));
    bound.result = target_of(call.output(0));
    bound.means = target_of(call.output(1));
    bound.inverse_deviations = target_of(call.output(2));
    launch_teams(call, bound, team_for(bound));
  });
}

using Kind = ReductionJob::Kind;

/// The lowest value of the type for a maximum, and else the highest.
Number extreme_of_none(DType dtype, Kind kind) {
  if (is_floating(dtype)) {
    return {.floating = kind == Kind::largest ? -INFINITY : INFINITY};
  }
  const int value_bits = dtype == DType::boolean ? 1 : bits_of(dtype) - (is_signed(dtype) ? 1 : 0);
  const auto highest = static_cast<std::int64_t>((std::uint64_t{1} << value_bits) - 1);
  const std::int64_t lowest = is_signed(dtype) ? -highest - 1 : 0;
  return {.integer = kind == Kind::largest ? lowest : highest};
}

std::unique_ptr<kit::Prepared> reduction(const kit::Preparation& node, Kind kind) {
  if (node.input(0).count() == 0 && kind == Kind::mean && !is_floating(node.input(0).dtype())) {
    kit::invalid("integer division of 0 by zero");
  }
  node.skip_inputs_from(1);
  const bool finds_position = kind == Kind::where_largest || kind == Kind::where_smallest;
  const kit::Sizes axes = node.integers(finds_position ? "axis" : "axes");
  kit::StridedView starts = take_as_it_arrives(node, 0);
  const kit::StridedView steps = starts.permuted(axes);
  for (const std::int64_t axis : axes) {
    starts.shape[axis] = 1;
  }
  const ReductionJob job{{node.output().count(), kit::product(steps.shape)},
                         kind,
                         finds_position && node.flag("select_last_index"),
                         extreme_of_none(node.input(0).dtype(), kind),
                         indexer_of(starts),
                         indexer_of(steps)};
  return kit::prepared([job](const kit::Call& call) {
    ReductionJob bound = job;
    bound.input = source_of(call.input(0));
    bound.result = target_of(call.output());
    launch_teams(call, bound, team_for(bound));
  });
}

constexpr std::pair<const char*, Kind> reductions[] = {
    {"ArgMax", Kind::where_largest}, {"ArgMin", Kind::where_smallest}, {"ReduceL1", Kind::magnitudes},
    {"ReduceL2", Kind::norm},        {"ReduceLogSum", Kind::log_sum},  {"ReduceLogSumExp", Kind::log_sum_exp},
    {"ReduceMax", Kind::largest},    {"ReduceMean", Kind::mean},       {"ReduceMin", Kind::smallest},
    {"ReduceProd", Kind::product},   {"ReduceSum", Kind::sum},         {"ReduceSumSquare", Kind::squares},
};

}  // namespace

void add_row_kernels(kit::Registry& registry) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    registry.kernel(on_cuda(op), {.supports = refuse_unless_all_floating, .prepare = softmax});
  }
  for (const char* op : {"LayerNormalization", "RMSNormalization"}) {
    registry.kernel(on_cuda(op), {.supports = refuse_unless_all_floating, .prepare = normalization});
  }
  for (const auto& [op, kind] : reductions) {
    const auto supports = [kind](kit::Node node) {
      return kind < Kind::norm && is_integral(node.input(0).dtype()) ? "" : refuse_unless_floating(node.input(0));
    };
    const auto prepare = [kind](const kit::Preparation& node) { return reduction(node, kind); };
    registry.kernel(on_cuda(op), {.supports = supports, .prepare = prepare});
  }
}

}  // namespace tenon::cuda
