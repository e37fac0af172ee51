// The recurrent layers of hybrid language models.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

void add_causal_conv_kernel(kit::Registry& registry);
void add_linear_attention_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
