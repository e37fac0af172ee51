// The reference backend: plain kernels that are the oracle for every other backend, and the last resort.
#include "families.hpp"

namespace tenon::reference {
namespace {

void fill(kit::Registry& registry) {
  registry.backend();
  add_tensor_kernels(registry);
  add_math_kernels(registry);
  add_nn_kernels(registry);
  add_sparse_kernels(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("reference", TENON_VERSION, "Plain kernels for every operator");

}  // namespace
}  // namespace tenon::reference

TENON_EXPORT_PLUGIN(tenon::reference::plugin)
