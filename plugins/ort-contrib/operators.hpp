// The groups of ONNX Runtime's own operators, each in the file of its name.
#pragma once

#include "tenon/kit/definition.hpp"

namespace tenon::ort_contrib {

inline constexpr const char* domain = "com.microsoft";

void add_activations(kit::Registry& registry);
void add_normalizations(kit::Registry& registry);
void add_matmul_conv(kit::Registry& registry);
void add_quantized(kit::Registry& registry);
void add_matmul_nbits(kit::Registry& registry);
void add_attention(kit::Registry& registry);
void add_group_query_attention(kit::Registry& registry);

}  // namespace tenon::ort_contrib
