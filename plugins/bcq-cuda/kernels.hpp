// Kernels on the kind of device "cuda" for the operators that the plugin `bcq` defines.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::bcq_cuda {

void add_kernels(kit::Registry& registry);

}  // namespace tenon::bcq_cuda
