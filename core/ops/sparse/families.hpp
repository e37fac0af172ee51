// The built-in sparse forms, by the file that holds them.
#pragma once

#include "core/ops/registry.hpp"
#include "core/ops/sparse/form.hpp"

namespace tenon::sparse {

void add_elementwise_forms(OpRegistry& registry);
/// Matmuls, transposes and sums.
void add_matmul_forms(OpRegistry& registry);
/// Slice and Gather.
void add_selection_forms(OpRegistry& registry);

}  // namespace tenon::sparse
