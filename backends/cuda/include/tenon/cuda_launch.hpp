// Checked calls of the CUDA runtime, for the backend and for any plugin that launches kernels on its streams.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "tenon/kit/cuda.hpp"

namespace tenon::kit::cuda {

/// Fails with "WHAT: CUDA's reason" unless the call succeeded.
inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    // The runtime also keeps the status for the next check of a launch, which is not to blame.
    static_cast<void>(cudaGetLastError());
    failed(what, ": ", cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
  }
}

/// To be called after each `<<<...>>>`.
inline void check_launch(const char* kernel) { check(cudaGetLastError(), kernel); }

/// Makes the device current on this thread.
inline void use_device(std::uint32_t device) { check(cudaSetDevice(static_cast<int>(device)), "cudaSetDevice"); }

/// The stream on which to queue the call's work. Its device becomes current.
inline cudaStream_t stream_of(const Call& call) {
  use_device(call.device());
  return call.stream<CUstream_st>();
}

}  // namespace tenon::kit::cuda
