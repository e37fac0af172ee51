#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

void add_dropout_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
