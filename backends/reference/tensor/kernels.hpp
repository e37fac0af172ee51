// The kernels that move elements, by the file that holds them.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::reference {

void add_generating_kernels(kit::Registry& registry);
void add_indexing_kernels(kit::Registry& registry);
void add_rearranging_kernels(kit::Registry& registry);
void add_selecting_kernels(kit::Registry& registry);
void add_window_kernels(kit::Registry& registry);

}  // namespace tenon::reference
