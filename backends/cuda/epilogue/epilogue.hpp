// What convolutions and matmuls share: their operands, and the fusion of the nodes that follow them.
#pragma once

#include <cstddef>
#include <functional>

#include "backend.hpp"
#include "epilogue/epilogue_job.hpp"
#include "tenon/kit/epilogue.hpp"

namespace tenon::cuda {

/// The inputs of a layer, fused or not, after the two that it multiplies. Either may be omitted.
inline constexpr std::size_t bias_input = 2;
inline constexpr std::size_t residual_input = 3;

kit::Refusal require_floating(kit::Node node);

/// Whether the step adds one element to each column of a MatMul's result.
bool adds_bias(kit::Node head, const kit::EpilogueStep& step);

/// Claims the head with the bias, the residual and the activation that follow it, if any does. Only a MatMul looks for
/// its bias in a later node.
void fuse_epilogue(const kit::Graph& graph, kit::Node head,
                   const std::function<kit::KernelSteps(kit::Activation)>& steps);

/// For an output that is a row-major matrix, to which the bias broadcasts. The sums are dense.
EpilogueJob plan_epilogue(std::int64_t rows, std::int64_t columns, kit::Sizes bias_shape, kit::Activation activation);

/// The job on the call's output, which holds the sums unless the job says where they are. With `adds_operands`, it also
/// takes the call's bias and residual.
EpilogueJob bound_to(const kit::Call& call, EpilogueJob job, bool adds_operands);

/// Queues that job, if it has work.
void finish_output(const kit::Call& call, const EpilogueJob& job, bool adds_operands);

/// What `prepare` gives ahead of time, when there is no device to choose algorithms for.
std::unique_ptr<kit::Prepared> planned_only();

}  // namespace tenon::cuda
