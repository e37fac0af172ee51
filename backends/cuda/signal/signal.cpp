// STFT, DFT, and the trigonometric functions that chains lack.
#include <algorithm>
#include <utility>

#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/strides.hpp"
#include "signal/signal_jobs.hpp"

namespace tenon::cuda {
namespace {

std::unique_ptr<kit::Prepared> prepare_fourier(const kit::Preparation& node) {
  const kit::Tensor input = node.input(0);
  const kit::Tensor output = node.output();
  const std::int64_t length = node.integer("length");
  if (constexpr int longest = TeamSize::most_shared_floats / FourierJob::floats_per_point; length > longest) {
    kit::unsupported("it has ", length, " points, and the kernel takes ", longest);
  }
  const bool is_framed = node.is("STFT");
  node.skip_input(1);
  node.skip_inputs_from(is_framed ? 3 : 2);

  // Both views have an axis of points, and their other axes number the frames.
  const std::int64_t axis = is_framed ? 2 : node.integer("axis");
  kit::StridedView to = view_of(output.shape()).axes(0, output.rank() - 1);
  kit::StridedView from = view_of(input.shape()).axes(0, is_framed ? 2 : input.rank() - 1);
  if (is_framed) {
    from = {{to.shape[0], to.shape[1], length},
            {from.strides[0], from.strides[1] * node.integer("step"), from.strides[1]}};
  }
  const std::int64_t given = std::min(std::exchange(from.shape[axis], 1), length);
  const std::int64_t bins = std::exchange(to.shape[axis], 1);
  const auto lanes = static_cast<int>(std::min<std::int64_t>(round_up(bins, 32), FourierJob::most_lanes));
  const bool is_inverse = !is_framed && node.flag("inverse");
  const FourierJob job{.count = kit::product(to.shape) * divide_up(bins, lanes),
                       .teams_per_frame = Divisor(divide_up(bins, lanes)),
                       .length = static_cast<int>(length),
                       .given = static_cast<int>(given),
                       .bins = static_cast<int>(bins),
                       .is_inverse = is_inverse,
                       .is_half_spectrum = is_inverse && node.flag("onesided"),
                       .has_complex_input = (!is_framed || input.rank() == 3) && input.size(-1) == 2,
                       .has_complex_result = output.size(-1) == 2,
                       .input_start = indexer_of(from),
                       .result_start = indexer_of(to),
                       .input_stride = from.strides[axis],
                       .result_stride = to.strides[axis]};
  return kit::prepared([job, lanes, is_framed](const kit::Call& call) {
    FourierJob bound = job;
    bound.input = source_of(call.input(0));
    bound.window = is_framed ? source_of(call.input(2)) : Source{};
    bound.result = target_of(call.output());
    launch_teams(call, bound, {lanes, job.length * FourierJob::floats_per_point});
  });
}

std::unique_ptr<kit::Prepared> prepare_trigonometry(const kit::Preparation& node, TrigonometryJob::Function function) {
  node.want_layout(0, node.arriving_layout(0));
  node.make_layout(0, node.arriving_layout(0));
  node.allow_in_place(0, 0);
  return kit::prepared([function](const kit::Call& call) {
    launch_each(call,
                TrigonometryJob{call.output().count(), function, source_of(call.input(0)), target_of(call.output())});
  });
}

}  // namespace

void add_signal_kernels(kit::Registry& registry) {
  for (const char* op : {"DFT", "STFT"}) {
    registry.kernel(on_cuda(op), {.supports = require_floating, .prepare = prepare_fourier});
  }
  using Function = TrigonometryJob::Function;
  constexpr std::pair<const char*, Function> functions[] = {
      {"Tan", Function::tan},     {"Asin", Function::asin},   {"Acos", Function::acos},   {"Atan", Function::atan},
      {"Sinh", Function::sinh},   {"Cosh", Function::cosh},   {"Asinh", Function::asinh}, {"Acosh", Function::acosh},
      {"Atanh", Function::atanh}, {"Expm1", Function::expm1}, {"Log1p", Function::log1p}};
  for (const auto& [op, function] : functions) {
    const auto prepare = [function](const kit::Preparation& node) { return prepare_trigonometry(node, function); };
    registry.kernel(on_cuda(op), {.supports = require_floating, .prepare = prepare});
  }
}

}  // namespace tenon::cuda
