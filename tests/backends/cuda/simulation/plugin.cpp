// The backend `cuda-on-host`: the objects of the CUDA backend, on the simulated device.
#include "app_calls.hpp"
#include "backend.hpp"
#include "machine.hpp"

namespace tenon::simulation {
namespace {

struct CountingBackend : cuda::Backend {
  CountingBackend(kit::Host host, kit::Settings settings) : Backend(host, settings) {
    add_extension(counts_extension, 1, &counts());
  }
};

void fill(kit::Registry& registry) {
  registry.backend<CountingBackend>(kit::cuda::device_kind);
  cuda::add_kernels(registry);
}

constexpr AppCalls app_calls{kit::plugin<fill>("cuda-on-host", TENON_VERSION, "The CUDA backend, simulated"),
                             cudaGetDevice,
                             cudaSetDevice,
                             cudaMalloc,
                             cudaFree,
                             cudaMemcpyAsync,
                             cudaStreamCreateWithFlags,
                             cudaStreamDestroy,
                             cudaStreamSynchronize,
                             counts};

}  // namespace
}  // namespace tenon::simulation

TENON_EXPORT_PLUGIN(tenon::simulation::app_calls.plugin)
