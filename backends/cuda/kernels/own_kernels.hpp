// The kernels that the backend computes itself, without cuDNN or cuBLASLt.
#pragma once

#include "backend.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cuda {

void add_own_kernels(kit::Registry& registry);
/// Passes that run before those of the libraries, and so get first pick of matrix products.
void add_own_early_passes(Backend& backend);
/// Passes that take what the libraries' passes have left.
void add_own_passes(Backend& backend);

}  // namespace tenon::cuda
