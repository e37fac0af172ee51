// The kernels of the operators that move elements and compute nothing.
#include "families.hpp"
#include "tensor/kernels.hpp"

namespace tenon::reference {

void add_tensor_kernels(kit::Registry& registry) {
  add_generating_kernels(registry);
  add_indexing_kernels(registry);
  add_rearranging_kernels(registry);
  add_selecting_kernels(registry);
  add_window_kernels(registry);
}

}  // namespace tenon::reference
