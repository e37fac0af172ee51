// The kernels that move data.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// Transpose, Concat, Split, Slice, Expand, Tile, Pad, DepthToSpace and SpaceToDepth.
void add_rearranging_kernels(kit::Registry& registry);
/// Gather and GatherElements.
void add_gather_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
