// Matches the nodes that follow a convolution or a matmul, and applies them.
#include "epilogue/epilogue.hpp"

#include <utility>

#include "kernels/launch.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {

bool adds_bias(kit::Node head, const kit::EpilogueStep& step) {
  return head.is("MatMul") && head.input(1).rank() >= 2 && step.kind == kit::EpilogueStep::Kind::add &&
         step.extent != kit::EpilogueStep::Extent::full && step.operand.rank() >= 1 &&
         head.same_size(step.operand, -1, head.output(), -1);
}

kit::Refusal require_floating(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return is_floating(dtype) ? "" : kit::message(dtype, " is not supported, only float32, float16 and bfloat16");
}

void fuse_epilogue(const kit::Graph& graph, kit::Node head,
                   const std::function<kit::KernelSteps(kit::Activation)>& steps) {
  kit::Fusion fusion{.members = {head},
                     .inputs = {head.input(0), head.input(1), head.input(bias_input), kit::Tensor()}};
  const std::vector<kit::EpilogueStep> epilogue = kit::match_epilogue(graph, head.output(), -1);
  auto next = epilogue.begin();
  const auto take = [&]() -> const kit::EpilogueStep& {
    fusion.members.insert(fusion.members.end(), next->members.begin(), next->members.end());
    return *next++;
  };
  if (next != epilogue.end() && adds_bias(head, *next)) {
    fusion.inputs[bias_input] = take().operand;
  }
  if (next != epilogue.end() && next->adds_residual()) {
    fusion.inputs[residual_input] = take().operand;
  }
  kit::Activation activation;
  if (next != epilogue.end() && next->kind == kit::EpilogueStep::Kind::activation) {
    activation = take().activation;
  }
  if (fusion.members.size() > 1) {
    fusion.name = kit::fusion_name(fusion.members);
    fusion.outputs = {fusion.members.back().output()};
    fusion.steps = steps(activation);
    graph.fuse(std::move(fusion));
  }
}

EpilogueJob plan_epilogue(std::int64_t rows, std::int64_t columns, kit::Sizes bias_shape, kit::Activation activation) {
  const Integers shape{rows, columns};
  return {.count = packets_in(rows * columns),
          .element_count = rows * columns,
          .activation = activation,
          .sums = {indexer_of(view_of(shape))},
          .bias = {indexer_of(view_of(bias_shape).broadcast(shape))}};
}

EpilogueJob bound_to(const kit::Call& call, EpilogueJob job, bool adds_operands) {
  job.output = target_of(call.output());
  if (job.sums.source.data == nullptr) {
    job.sums.source = source_of(call.output());
  }
  if (adds_operands) {
    job.bias.source = job.bias_scale != 0 ? source_of(call.input(bias_input)) : Source{};
    job.residual = source_of(call.input(residual_input));
  }
  return job;
}

void finish_output(const kit::Call& call, const EpilogueJob& job, bool adds_operands) {
  if (const EpilogueJob bound = bound_to(call, job, adds_operands); bound.has_work()) {
    launch_each(call, bound);
  }
}

std::unique_ptr<kit::Prepared> planned_only() {
  return kit::prepared([](const kit::Call& /*call*/) { kit::failed("a kernel prepared ahead of time cannot run"); });
}

}  // namespace tenon::cuda
