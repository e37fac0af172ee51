// The kind of device "cuda", for any plugin that writes kernels for it.
//
// - A tenon_buffer* is a device pointer, so a tensor lies at `buffer` plus `offset` bytes.
// - call->stream is a cudaStream_t that does not wait for the default stream. It may be capturing: a kernel that
//   waits or allocates in `run` must set TENON_KERNEL_NO_CAPTURE.
// - call->device and preparation->device are CUDA's own device numbers. The host may call from any thread, on
//   which any device may be current: `stream_of` in tenon/cuda_launch.hpp, which is installed with the backend,
//   makes it the right one, and a `DeviceScope` there gives the caller its own back.
#pragma once

#include <cstddef>

#include "tenon/kit/call.hpp"

namespace tenon::kit::cuda {

inline constexpr const char* device_kind = "cuda";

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
