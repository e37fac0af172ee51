// The parts of the math family of kernels, each in the file of its name.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::reference::math {

void add_unary(kit::Registry& registry);
void add_binary(kit::Registry& registry);
void add_activations(kit::Registry& registry);
void add_casts(kit::Registry& registry);
void add_linear_algebra(kit::Registry& registry);
void add_reductions(kit::Registry& registry);
void add_quantization(kit::Registry& registry);
void add_packing(kit::Registry& registry);
void add_gguf(kit::Registry& registry);
void add_random(kit::Registry& registry);
void add_signal(kit::Registry& registry);
void add_text(kit::Registry& registry);
void add_ngrams(kit::Registry& registry);
void add_classical(kit::Registry& registry);

}  // namespace tenon::reference::math
