// The convolution kernels and their passes.
#pragma once

#include "tenon/kit/graph.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu::convolution {

void add_kernels(kit::Registry& registry);

/// Fuses each depthwise convolution with the pointwise ones before and after it, and with what follows each.
void fuse_separable_blocks(const kit::Graph& graph);

/// Fuses each convolution with the scalings, the sum and the activation that follow it.
void fuse_stages(const kit::Graph& graph);

}  // namespace tenon::cpu::convolution
