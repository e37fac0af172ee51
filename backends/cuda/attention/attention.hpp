// Builds the attention job, for the operator and for the spelled-out forms alike.
#pragma once

#include "attention/attention_job.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {

/// Each is a stack of matrices, with a row for each position. The stacks broadcast to the result's.
struct AttentionViews {
  kit::StridedView query;
  kit::StridedView key;
  kit::StridedView value;
  kit::StridedView mask;  ///< It broadcasts to the scores, and is of rank 0 if there is none.
  kit::StridedView result;
};

/// The job without its addresses. Declines operands that do not fit together in this form, or in shared memory.
AttentionJob plan_attention(const AttentionViews& views, const Scoring& scoring);

void launch_attention(const kit::Call& call, const AttentionJob& job);

}  // namespace tenon::cuda
