// The CUDA backend's entry point.
#include "backend.hpp"

namespace {

void fill(tenon::kit::Registry& registry) {
  registry.backend<tenon::cuda::Backend>(tenon::kit::cuda::device_kind);
  tenon::cuda::add_kernels(registry);
}

constexpr tenon_plugin plugin =
    tenon::kit::plugin<fill>("cuda", TENON_VERSION, "NVIDIA GPUs, through cuDNN and cuBLASLt");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
