// The kernel for one element-wise node, or for a fused chain of them with one output.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// A fused node lists its members in running order, and its inputs include every array that they read from outside.
kit::KernelSteps chain_steps();

void add_elementwise_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
