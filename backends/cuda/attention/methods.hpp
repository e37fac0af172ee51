// The three ways to compute attention, between which `plan_attention` chooses.
#pragma once

#include "attention/operations.hpp"
#include "attention/problem.hpp"
#include "attention/softmax_jobs.hpp"
#include "attention/tile_job.hpp"

namespace tenon::cuda {

/// The backend's own kernel, for short sequences and for decoding.
bool fits_in_tiles(const AttentionProblem& problem);
QueueAttention plan_tiles(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch);
/// That kernel's job with no splits and no addresses, and its launch.
AttentionJob tile_job_for(const AttentionProblem& problem);
void launch_tiles(const kit::Call& call, AttentionJob job, const AttentionOperands& operands);

/// The job that ends attention whose sums are in memory, for `rows` queries in each head, and that job with addresses.
MergeJob plan_merge(const AttentionProblem& problem, std::int64_t rows, std::int64_t splits, std::int64_t pitch);
MergeJob merge_bound_to(const kit::Call& call, MergeJob job, const AttentionOperands& operands, const float* sums,
                        const SoftmaxState* states);

/// Two products of cuBLASLt's, with the scores of some of the queries at a time in memory. No size may be 0.
QueueAttention plan_products(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch);

/// What cuDNN would be given, or nothing if its fused attention does not apply. It needs no device.
std::optional<FusedAttention> fit_to_cudnn(const AttentionProblem& problem, Precision precision);
/// Null if cuDNN has no engine.
QueueAttention plan_fused(const kit::Preparation& node, const AttentionProblem& problem, const FusedAttention& fitted,
                          ScratchParts& scratch);

}  // namespace tenon::cuda
