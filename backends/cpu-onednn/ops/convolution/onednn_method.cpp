// Describes a convolution to oneDNN, and gives the primitive its operands.
#include "ops/convolution/onednn_method.hpp"

#include <algorithm>
#include <vector>

#include "onednn/packed_weights.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::cpu::convolution {
namespace {

using onednn::Dims;
using onednn::MemoryDesc;

constexpr int input_scale_role = DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC;
constexpr int input_zero_point_role = DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC;
constexpr int weight_scales_role = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS;

bool multiplies_integers(const Problem& problem) { return problem.choice.arithmetic == Arithmetic::int8; }

bool has_zero_point(const Problem& problem) {
  return multiplies_integers(problem) && (problem.has_fed_zero_point || problem.input_quantization->zero_point != 0);
}

DType weights_type(const Problem& problem) {
  if (multiplies_integers(problem)) {
    return DType::int8;
  }
  return problem.choice.uses_bfloat16() ? DType::bfloat16 : DType::float32;
}

DType source_type(const Problem& problem) {
  return multiplies_integers(problem) ? DType::uint8 : weights_type(problem);
}

/// The leading sizes, and then a number for each spatial axis. oneDNN has most code for two axes.
template <typename Number>
Dims along_axes(Dims leading, const Windows& windows, const Number& number) {
  if (!windows.depth.is_identity() || windows.depth.input > 1) {
    leading.push_back(std::invoke(number, windows.depth));
  }
  leading.push_back(std::invoke(number, windows.height));
  leading.push_back(std::invoke(number, windows.width));
  return leading;
}

Dims weights_sizes(const Problem& problem) {
  Dims sizes =
      along_axes({problem.groups, problem.group_outputs(), problem.group_inputs()}, problem.windows, &Axis::kernel);
  sizes.erase(sizes.begin(), sizes.begin() + (problem.groups == 1 ? 1 : 0));
  return sizes;
}

/// The order in which a Filter gives the weights.
MemoryDesc filter_desc(const Problem& problem, DType dtype) {
  if (!problem.transposed) {
    return MemoryDesc::row_major(weights_sizes(problem), dtype);
  }
  const std::int64_t tap = problem.group_outputs() * problem.group_inputs();
  Dims strides{problem.windows.taps() * tap, problem.group_inputs(), 1};
  for (const std::int64_t taps : kit::contiguous_strides(along_axes({}, problem.windows, &Axis::kernel))) {
    strides.push_back(taps * tap);
  }
  strides.erase(strides.begin(), strides.begin() + (problem.groups == 1 ? 1 : 0));
  return {weights_sizes(problem), dtype, strides};
}

std::int64_t extent_of(const Axis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

/// Likely sizes are rough, and oneDNN wants outputs that follow from the inputs.
Problem with_consistent_sizes(Problem problem) {
  for (Axis* axis : {&problem.windows.depth, &problem.windows.height, &problem.windows.width}) {
    const std::int64_t overhang = extent_of(*axis) - axis->pad_begin - axis->pad_end;
    axis->output =
        problem.transposed ? (axis->input - 1) * axis->stride + overhang : (axis->input - overhang) / axis->stride + 1;
    axis->output = std::max<std::int64_t>(axis->output, 1);
  }
  return problem;
}

onednn::WindowDesc window_desc(const Problem& problem) {
  // ConvTranspose's output padding shows only in the size of its output.
  const auto pad_end = [&](const Axis& axis) {
    return problem.transposed ? (axis.input - 1) * axis.stride + extent_of(axis) - axis.pad_begin - axis.output
                              : axis.pad_end;
  };
  const Windows& windows = problem.windows;
  return {along_axes({}, windows, &Axis::stride), along_axes({}, windows, &Axis::dilation),
          along_axes({}, windows, &Axis::pad_begin), along_axes({}, windows, pad_end)};
}

onednn::Attributes arithmetic_attributes(const Problem& problem) {
  onednn::Attributes attributes;
  if (multiplies_integers(problem)) {
    attributes.set_scales(DNNL_ARG_SRC, 0);
    attributes.set_scales(DNNL_ARG_WEIGHTS, problem.groups > 1 ? 0b11 : 0b1);
  }
  if (has_zero_point(problem)) {
    attributes.set_zero_points(DNNL_ARG_SRC, 0);
  }
  return attributes;
}

onednn::Primitive::Parameters parameters_of(const Problem& problem) {
  if (!multiplies_integers(problem)) {
    return {};
  }
  return {{input_scale_role, MemoryDesc::row_major({1}, DType::float32)},
          {input_zero_point_role, MemoryDesc::row_major({1}, DType::int32)},
          {weight_scales_role, MemoryDesc::row_major({problem.outputs}, DType::float32)}};
}

/// Results may be rounded at once unless a step that is left would see the difference. The addend takes their type.
DType results_type(const Problem& problem, const onednn::PostOps& post_ops) {
  const bool is_narrow = problem.choice.uses_bfloat16() && problem.output_type == DType::bfloat16 &&
                         problem.addend_type.value_or(DType::bfloat16) == DType::bfloat16;
  return is_narrow && post_ops.leaves_at_most_a_clamp() ? DType::bfloat16 : DType::float32;
}

}  // namespace

std::unique_ptr<OnednnMethod> OnednnMethod::create(kit::Host host, const Problem& problem, const Problem& likely,
                                                   bool accepts_reference) {
  onednn::Attributes attributes = arithmetic_attributes(problem);
  const onednn::PostOps post_ops(attributes, problem.epilogue, problem.addend_type.has_value());
  const DType results = results_type(problem, post_ops);
  const auto describe = [&](const Problem& sized, const MemoryDesc& weights) {
    const Windows& windows = sized.windows;
    const onednn::OperandDescs operands{
        MemoryDesc::channels_last(along_axes({windows.batch, sized.inputs}, windows, &Axis::input), source_type(sized)),
        weights,
        MemoryDesc::row_major({sized.outputs}, DType::float32),
        MemoryDesc::channels_last(along_axes({windows.batch, sized.outputs}, windows, &Axis::output), results),
    };
    return onednn::PrimitiveDesc::convolution(host, operands, window_desc(sized), sized.transposed, attributes);
  };

  const MemoryDesc any = MemoryDesc::any(weights_sizes(problem), weights_type(problem));
  const bool is_likely = likely.windows == problem.windows;
  const onednn::PrimitiveDesc usual =
      is_likely ? onednn::PrimitiveDesc() : describe(with_consistent_sizes(likely), any);
  const onednn::PrimitiveDesc primitive =
      usual ? onednn::describe_for_shared_weights([&](const MemoryDesc& weights) { return describe(problem, weights); },
                                                  any, usual.operand(DNNL_ARG_WEIGHTS))
            : describe(problem, any);
  if (!primitive || (primitive.is_reference() && !accepts_reference)) {
    return nullptr;
  }
  return std::make_unique<OnednnMethod>(problem, Description{primitive, post_ops, results});
}

OnednnMethod::OnednnMethod(const Problem& problem, const Description& description)
    : problem_(problem),
      primitive_(description.primitive, parameters_of(problem)),
      post_ops_(description.post_ops),
      format_(description.primitive.operand(DNNL_ARG_WEIGHTS)),
      results_type_(description.results) {
  results_ = scratch_.add(results_type_ != problem.output_type ? problem.output_count() : 0);
  primitive_scratch_ = scratch_.add<std::byte>(static_cast<std::int64_t>(primitive_.scratch_bytes()));
}

DType OnednnMethod::input_type() const { return source_type(problem_); }

void OnednnMethod::pack(kit::Host host, const Filter& filter, float* packed) const {
  constexpr std::int64_t weights_per_thread = 32768;
  const std::int64_t taps = problem_.windows.taps();
  const std::int64_t rows = problem_.outputs * (problem_.transposed ? taps : 1);
  const std::int64_t length = problem_.group_inputs() * (problem_.transposed ? 1 : taps);
  const auto floats = std::make_unique_for_overwrite<float[]>(rows * length);
  host.parallel_ranges(rows, divide_up(weights_per_thread, length), [&](std::int64_t begin, std::int64_t end, int) {
    read_rows(filter, begin, end - begin, length, {&floats[begin * length], &floats[end * length]});
  });
  if (!multiplies_integers(problem_)) {
    onednn::reorder(host, filter_desc(problem_, DType::float32), floats.get(), format_, packed);
    return;
  }
  const std::vector<std::int8_t> integers(floats.get(), floats.get() + rows * length);
  onednn::reorder(host, filter_desc(problem_, DType::int8), integers.data(), format_, packed);
}

void OnednnMethod::run(kit::Host host, const Operands& operands) const {
  const bool is_direct = results_type_ == operands.output.dtype;
  const Target results = is_direct ? operands.output : results_.in(operands.scratch);
  if (post_ops_.adds_to_output() && operands.addend.data != results.data) {
    copy_values(host, operands.addend, results, problem_.output_count());
  }
  const Quantization& quantization = operands.input.quantization;
  const bool has_scales = multiplies_integers(problem_);
  primitive_.run(host,
                 {{DNNL_ARG_SRC, operands.input.data},
                  {DNNL_ARG_WEIGHTS, operands.weights.packed},
                  {DNNL_ARG_BIAS, operands.weights.bias},
                  {DNNL_ARG_DST, results.data},
                  {input_scale_role, has_scales ? &quantization.scale : nullptr},
                  {weight_scales_role, has_scales ? operands.weights.scales : nullptr},
                  {input_zero_point_role, has_zero_point(problem_) ? &quantization.zero_point : nullptr}},
                 primitive_scratch_.in(operands.scratch));
  if (!is_direct || !post_ops_.is_complete()) {
    post_ops_.finish(host, results.readable(), operands.addend, operands.output,
                     problem_.output_count() / problem_.outputs, problem_.outputs);
  }
}

}  // namespace tenon::cpu::convolution
