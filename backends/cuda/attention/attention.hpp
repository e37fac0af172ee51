// The Attention operator and the spelled-out forms, which one kernel serves.
#pragma once

#include "tenon/kit/attention_pattern.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cuda {

kit::Refusal refuse_attention(kit::Node node);

/// The node, or its first member, is the operator or else the Softmax. The pattern has at most one step, a mask.
std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, const kit::AttentionPattern& pattern);

}  // namespace tenon::cuda
