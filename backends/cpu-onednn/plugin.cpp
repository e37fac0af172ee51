// The fast CPU backend: Highway kernels chosen at run time, and oneDNN on the host's threads.
#include "families.hpp"

namespace tenon::cpu {
namespace {

void fill(kit::Registry& registry) {
  registry.backend<Backend>();
  add_image_kernels(registry);
  add_dense_kernels(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("cpu-onednn", TENON_VERSION, "Fast CPU kernels and fusions");

}  // namespace
}  // namespace tenon::cpu

TENON_EXPORT_PLUGIN(tenon::cpu::plugin)
