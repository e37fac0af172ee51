// The gradients of the built-in operators, by group, each in the file of its name.
#pragma once

#include "core/ops/registry.hpp"

namespace tenon::derivatives {

void of_elementwise(OpRegistry& registry);
void of_matmuls(OpRegistry& registry);
void of_reductions(OpRegistry& registry);
void of_movement(OpRegistry& registry);
void of_indexing(OpRegistry& registry);
void of_windows(OpRegistry& registry);
void of_recurrence(OpRegistry& registry);

inline void of_all_operators(OpRegistry& registry) {
  of_elementwise(registry);
  of_matmuls(registry);
  of_reductions(registry);
  of_movement(registry);
  of_indexing(registry);
  of_windows(registry);
  of_recurrence(registry);
}

}  // namespace tenon::derivatives
