// The kernels that work on images without weights to pack.
#pragma once

#include "tenon/kit/graph.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu::spatial {

void add_pool_kernels(kit::Registry& registry);
void add_global_pool_kernels(kit::Registry& registry);
void add_normalization_kernels(kit::Registry& registry);
void add_lrn_kernel(kit::Registry& registry);
void add_resize_kernel(kit::Registry& registry);

/// Fuses the normalisations by channel with the scalings and activations that follow them.
void fuse_normalizations(const kit::Graph& graph);

}  // namespace tenon::cpu::spatial
