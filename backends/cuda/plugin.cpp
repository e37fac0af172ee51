// The CUDA backend's entry point.
#include "backend.hpp"
#include "kernels/own_kernels.hpp"
#include "layers.hpp"

namespace tenon::cuda {
namespace {

void fill(kit::Registry& registry) {
  registry.backend<Backend>(kit::cuda::device_kind);
  add_convolution_kernels(registry);
  add_product_kernels(registry);
  add_pooling_kernels(registry);
  add_own_kernels(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("cuda", TENON_VERSION, "NVIDIA GPUs, through cuDNN and cuBLASLt");

}  // namespace
}  // namespace tenon::cuda

TENON_EXPORT_PLUGIN(tenon::cuda::plugin)
