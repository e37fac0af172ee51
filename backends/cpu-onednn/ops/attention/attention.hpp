// The kernels of attention and of the rotary embedding that feeds it.
#pragma once

#include <memory>

#include "ops/backend.hpp"
#include "tenon/kit/attention_pattern.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// What a pass found out about the readers of the result.
struct AttentionPrecision {
  bool is_exact = false;        ///< It decides a shape or an index.
  bool narrows_result = false;  ///< They all round it to bfloat16.
};

/// For a fusion of what the kit's matcher found, or for an Attention node. Declines operands that do not fit together.
std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, const Backend& backend,
                                                 const kit::AttentionPattern& pattern,
                                                 AttentionPrecision precision = {});

/// Why the kernel for the standard Attention operator does not take a node.
kit::Refusal refuse_attention(kit::Node node);

void add_attention_kernel(kit::Registry& registry);
/// ONNX Runtime's GroupQueryAttention. Nothing uses it unless a plugin defines that operator.
void add_group_query_attention_kernel(kit::Registry& registry);
void add_rotary_embedding_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
