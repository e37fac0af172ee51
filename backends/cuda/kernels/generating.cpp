// OneHot, the random tensors and Bernoulli.
#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/generating_jobs.hpp"
#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

using kit::cuda::address;

kit::Refusal refuse_one_hot(kit::Node node) {
  const kit::Refusal refusal = require_number(node);
  return refusal.empty() ? refuse_unmovable(node) : refusal;
}

std::unique_ptr<kit::Prepared> prepare_one_hot(const kit::Preparation& node) {
  node.skip_input(1);
  return kit::prepared([rows = AxisRows(node.output().shape(), node.integer("axis"))](const kit::Call& call) {
    const kit::Tensor output = call.output();
    launch_each(call, OneHotJob{output.count(), width_of(output.dtype()), rows, source_of(call.input(0)),
                                address(call.input(2)), address(output)});
  });
}

kit::Refusal refuse_draw(kit::Node node) {
  const DType dtype = node.output().dtype();
  if (!is_floating(dtype) && !is_integral(dtype)) {
    return kit::message("no arithmetic on ", dtype);
  }
  return node.is("Bernoulli") ? require_number(node) : "";
}

std::unique_ptr<kit::Prepared> prepare_draw(const kit::Preparation& node) {
  RandomJob job{node.output().count(), RandomJob::Distribution::bernoulli, kit::Random(0)};
  if (!node.is("Bernoulli")) {
    const bool is_normal = node.op().starts_with("RandomNormal");
    job.distribution = is_normal ? RandomJob::Distribution::normal : RandomJob::Distribution::uniform;
    job.first = node.real(is_normal ? "mean" : "low");
    job.second = node.real(is_normal ? "scale" : "high");
    node.skip_inputs_from(0);
  }
  return kit::prepared([job](const kit::Call& call) {
    RandomJob bound = job;
    bound.random = kit::generator_for(call);
    bound.chances = source_of(call.input(0));
    bound.result = target_of(call.output());
    launch_each(call, bound);
  });
}

}  // namespace

void add_generating_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("OneHot"), {.supports = refuse_one_hot, .prepare = prepare_one_hot});
  for (const char* op : {"Bernoulli", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}) {
    registry.kernel(on_cuda(op), {.supports = refuse_draw, .prepare = prepare_draw});
  }
}

}  // namespace tenon::cuda
