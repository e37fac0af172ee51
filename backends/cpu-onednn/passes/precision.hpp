// Finds the values that a lower precision must leave alone, and those that may be stored in it.
#pragma once

#include "ops/backend.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

/// Whether a value turns into integers, booleans or whole numbers before the next matmul or convolution, as a router's
/// scores, predicted durations and coordinates do. A small error there would become another index or another shape.
bool decides_index(const kit::Graph& graph, kit::Tensor value);

/// Whether only linear layers read a value, perhaps after reshapes, and all of them round it to bfloat16. Storing it so
/// then changes no result.
bool is_only_multiplied_in_bfloat16(const kit::Graph& graph, const Backend& backend, kit::Tensor value);

}  // namespace tenon::cpu
