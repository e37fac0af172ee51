// The groups of ONNX Runtime's own operators, each in the file of its name.
#pragma once

#include "tenon/kit/definition.hpp"

namespace tenon::ort_contrib {

inline constexpr const char* domain = "com.microsoft";
/// For the parts of decompositions that no standard operator can express.
inline constexpr const char* parts_domain = "tenon.contrib";

void add_activations(kit::Registry& registry);
void add_classical(kit::Registry& registry);
void add_tokenizer(kit::Registry& registry);
void add_causal_conv(kit::Registry& registry);
void add_linear_attention(kit::Registry& registry);
void add_packed_sequences(kit::Registry& registry);
void add_gates(kit::Registry& registry);
void add_multimodal_rotary(kit::Registry& registry);
void add_experts(kit::Registry& registry);
void add_grouped_matmul_nbits(kit::Registry& registry);
void add_normalizations(kit::Registry& registry);
void add_matmul_conv(kit::Registry& registry);
void add_quantized(kit::Registry& registry);
void add_matmul_nbits(kit::Registry& registry);
void add_matmul_bnb4(kit::Registry& registry);
void add_gather_block_quantized(kit::Registry& registry);
void add_attention(kit::Registry& registry);
void add_rotary_embedding(kit::Registry& registry);
void add_group_query_attention(kit::Registry& registry);

}  // namespace tenon::ort_contrib
