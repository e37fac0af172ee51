// The families of reference kernels, each in the folder of its name.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::reference {

void add_tensor_kernels(kit::Registry& registry);
void add_math_kernels(kit::Registry& registry);
void add_nn_kernels(kit::Registry& registry);
void add_sparse_kernels(kit::Registry& registry);

}  // namespace tenon::reference
