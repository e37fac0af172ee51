// QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear and ONNX Runtime's GatherBlockQuantized.
#include <algorithm>
#include <utility>

#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/strides.hpp"
#include "quantized/quantize_jobs.hpp"

namespace tenon::cuda {
namespace {

using kit::cuda::address;

/// Takes integers and the floats that the backend computes in.
kit::Refusal refuse_other_floats(kit::Node node) {
  for (const kit::Tensor operand : {node.input(0), node.input(1), node.input(2), node.output()}) {
    if (operand && is_float(operand.dtype()) && !is_floating(operand.dtype())) {
      return kit::message("no arithmetic on ", operand.dtype());
    }
  }
  return {};
}

Codes codes_of_type(DType dtype) { return {{}, bits_of(dtype), is_signed(dtype)}; }

Granularity linear_granularity(kit::Node node) {
  if (node.input(1).count() == 1) {
    return {};
  }
  const std::int64_t axis = node.integer("axis");
  const std::int64_t block_size = node.integer("block_size");
  return {block_size > 0 ? Granularity::Kind::block : Granularity::Kind::axis, AxisRows(node.input(0).shape(), axis),
          Divisor(block_size), block_size > 0 ? node.input(1).size(axis) : 0};
}

/// With one scale the order of the elements does not matter, so images between convolutions stay as they are.
void keep_layout_if_uniform(const kit::Preparation& node, bool is_uniform) {
  if (is_uniform && bits_of(node.output().dtype()) >= 8) {
    node.want_layout(0, node.arriving_layout(0));
    node.make_layout(0, node.arriving_layout(0));
  }
}

std::unique_ptr<kit::Prepared> prepare_quantize(const kit::Preparation& node) {
  const kit::Tensor output = node.output();
  const auto precision = static_cast<DType>(node.integer("precision"));
  if (!is_floating(precision)) {
    kit::unsupported("no arithmetic on ", precision);
  }
  keep_layout_if_uniform(node, node.input(1).count() == 1);
  const int codes_each = std::max(8 / bits_of(output.dtype()), 1);
  const QuantizeJob job{.count = divide_up(output.count(), codes_each),
                        .code_count = output.count(),
                        .codes_each = codes_each,
                        .precision = precision,
                        .range = CodeRange::of(output.dtype()),
                        .granularity = linear_granularity(node),
                        .zero_points = codes_of_type(output.dtype())};
  return kit::prepared([job](const kit::Call& call) {
    QuantizeJob bound = job;
    bound.input = source_of(call.input(0));
    bound.scales = source_of(call.input(1));
    bound.zero_points.source = source_of(call.input(2));
    bound.result = target_of(call.output());
    launch_each(call, bound);
  });
}

/// The zero points are the input after the scales. A gather has its indices before those.
std::unique_ptr<kit::Prepared> dequantizer(const DequantizeJob& job, std::size_t scales) {
  return kit::prepared([job, scales](const kit::Call& call) {
    DequantizeJob bound = job;
    bound.codes.source = source_of(call.input(0));
    bound.indices = scales > 1 ? source_of(call.input(1)) : Source{};
    bound.scales = source_of(call.input(scales));
    bound.zero_points = job.codes;
    bound.zero_points.source = source_of(call.input(scales + 1));
    bound.result = target_of(call.output());
    bound.fault = fault_of(call);
    launch_each(call, bound);
  });
}

std::unique_ptr<kit::Prepared> prepare_dequantize(const kit::Preparation& node) {
  keep_layout_if_uniform(node, node.input(1).count() == 1);
  const Granularity granularity = linear_granularity(node);
  return dequantizer({.count = node.output().count(),
                      .scale_of = granularity,
                      .zero_point_of = granularity,
                      .codes = codes_of_type(node.input(0).dtype())},
                     1);
}

std::unique_ptr<kit::Prepared> prepare_block_gather(const kit::Preparation& node) {
  const kit::Tensor table = node.input(0);
  const auto axis_named = [&](const char* name) { return (node.integer(name) + table.rank()) % table.rank(); };
  DequantizeJob job{.count = node.output().count(), .codes = codes_of_type(table.dtype())};
  // Bytes hold several codes each along the last axis, which is then the one with blocks.
  if (table.dtype() == DType::uint8) {
    job.codes.bits = static_cast<int>(node.integer("bits"));
    job.default_zero_point = 1 << (job.codes.bits - 1);
  }
  const std::int64_t codes_each = bits_of(table.dtype()) / job.codes.bits;
  Integers shape(table.shape().begin(), table.shape().end());
  shape.back() *= codes_each;

  const std::int64_t blocked = axis_named("quantize_axis");
  job.scale_of = {Granularity::Kind::block, AxisRows(shape, blocked), Divisor(node.integer("block_size")),
                  node.input(2).size(blocked)};
  job.zero_point_of = job.scale_of;
  job.zero_point_of.blocks = round_up(job.scale_of.blocks, codes_each);
  const std::int64_t gathered = axis_named("gather_axis");
  job.choices = AxisRows(shape, gathered);
  job.choice_count = std::exchange(shape[gathered], node.input(1).count());
  job.picks = AxisRows(shape, gathered);
  return dequantizer(job, 2);
}

std::unique_ptr<kit::Prepared> prepare_dynamic_quantize(const kit::Preparation& node) {
  constexpr std::int64_t most_chunks = 1024;
  constexpr std::int64_t least_chunk = 1024;
  if (node.output()) {
    keep_layout_if_uniform(node, true);
  }
  const std::int64_t length = node.input(0).count();
  const std::int64_t chunk_length = round_up(std::max(divide_up(length, most_chunks), least_chunk), least_chunk);
  const DynamicQuantizeJob job{std::max<std::int64_t>(divide_up(length, chunk_length), 1), chunk_length, length};
  node.request_scratch(job.count * sizeof(DynamicQuantizeJob::Range));
  return kit::prepared([job](const kit::Call& call) {
    DynamicQuantizeJob bound = job;
    bound.input = address<float>(call.input(0));
    bound.ranges = kit::cuda::scratch_of<DynamicQuantizeJob::Range>(call);
    bound.result = address<std::uint8_t>(call.output(0));
    bound.result_scale = address<float>(call.output(1));
    bound.result_zero_point = address<std::uint8_t>(call.output(2));
    for (const bool only_measures : {true, false}) {
      bound.only_measures = only_measures;
      launch_teams(call, bound, {DynamicQuantizeJob::most_lanes});
    }
  });
}

}  // namespace

void add_quantize_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("QuantizeLinear"), {.supports = refuse_other_floats, .prepare = prepare_quantize});
  registry.kernel(on_cuda("DequantizeLinear"), {.supports = refuse_other_floats, .prepare = prepare_dequantize});
  registry.kernel(on_cuda("DynamicQuantizeLinear", 2), {.prepare = prepare_dynamic_quantize});
  registry.kernel(contrib_on_cuda("GatherBlockQuantized"),
                  {.supports = refuse_other_floats, .prepare = prepare_block_gather});
}

}  // namespace tenon::cuda
