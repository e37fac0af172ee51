// The kernels that move data.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// Transpose, Concat, Split, Slice, Expand, Tile, Pad, DepthToSpace and SpaceToDepth.
void add_rearranging_kernels(kit::Registry& registry);
void add_tensor_scatter_kernel(kit::Registry& registry);
/// Gather and GatherElements.
void add_gather_kernels(kit::Registry& registry);
/// ScatterND, ScatterElements and GatherND.
void add_scatter_kernels(kit::Registry& registry);
/// Range, ConstantOfShape, Trilu and NonZero.
void add_mask_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
