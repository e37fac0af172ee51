// The simulated runtime, for a test that plays an app with memory and streams of its own.
#pragma once

#include <cuda_runtime_api.h>

#include "counts.hpp"
#include "tenon/abi/plugin.h"

namespace tenon::simulation {

/// The plugin exports nothing but its entry point, so these follow the table that that gives.
struct AppCalls {
  tenon_plugin plugin;
  decltype(&cudaGetDevice) get_device;
  decltype(&cudaSetDevice) set_device;
  cudaError_t (*allocate)(void** memory, std::size_t bytes);
  decltype(&cudaFree) free;
  decltype(&cudaMemcpyAsync) copy;
  decltype(&cudaStreamCreateWithFlags) create_stream;
  decltype(&cudaStreamDestroy) destroy_stream;
  decltype(&cudaStreamSynchronize) wait;
  Counts& (*counts)();
};

}  // namespace tenon::simulation
