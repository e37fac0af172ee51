// The kind of device "cuda", for any plugin that writes kernels for it. Only such plugins need the CUDA toolkit.
//
// - A tenon_buffer* is a device pointer, so a tensor lies at `buffer` plus `offset` bytes.
// - call->stream is a cudaStream_t that does not wait for the default stream. It may be capturing: a kernel that
//   waits or allocates in `run` must set TENON_KERNEL_NO_CAPTURE.
// - call->device and preparation->device are CUDA's own device numbers. The host may call from any thread, on
//   which any device may be current: `stream_of` makes it the right one.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "tenon/kit/call.hpp"

namespace tenon::kit::cuda {

inline constexpr const char* device_kind = "cuda";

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
  use_device(call.raw()->device);
  return call.stream<CUstream_st>();
}

/// The device memory of an operand of a Call; null if the operand is omitted or has no memory.
template <typename T = std::byte>
T* address(Tensor tensor) {
  if (!tensor || tensor.raw()->buffer == nullptr) {
    return nullptr;
  }
  return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(tensor.raw()->buffer) + tensor.raw()->offset);
}

/// The device memory that `prepare` requested, or null.
template <typename T = std::byte>
T* scratch_of(const Call& call) {
  return address<T>(Tensor(call.raw()->scratch));
}

}  // namespace tenon::kit::cuda
