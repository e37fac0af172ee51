// The groups of neural-network kernels, each in the file of its name.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::reference::nn {

void add_convolution_kernels(kit::Registry& registry);
void add_pooling_kernels(kit::Registry& registry);
void add_normalization_kernels(kit::Registry& registry);
void add_softmax_kernels(kit::Registry& registry);
void add_resize_kernels(kit::Registry& registry);
void add_grid_kernels(kit::Registry& registry);
void add_box_kernels(kit::Registry& registry);
void add_recurrent_kernels(kit::Registry& registry);
void add_attention_kernels(kit::Registry& registry);

}  // namespace tenon::reference::nn
