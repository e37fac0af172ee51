// The kernels and passes of the layers: convolutions, matrix products and pools.
#pragma once

#include "backend.hpp"

namespace tenon::cuda {

void add_convolution_kernels(kit::Registry& registry);
void fuse_convolutions(const kit::Graph& graph);

void add_product_kernels(kit::Registry& registry);
void fuse_products(const kit::Graph& graph);

void add_pooling_kernels(kit::Registry& registry);

}  // namespace tenon::cuda
