// The two families of kernels: those that work on images, and those that work on rows and elements.
#pragma once

#include "backend.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// Convolution, pooling, normalisation by channel and resizing.
void add_image_kernels(kit::Registry& registry);
void add_image_passes(Backend& backend);

/// Matrix products, attention, element-wise operators, reductions, data movement and recurrent layers.
void add_dense_kernels(kit::Registry& registry);
void add_dense_passes(Backend& backend);

}  // namespace tenon::cpu
