// Ownership of the handles of CUDA and its libraries.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <type_traits>

namespace tenon::cuda {

/// A release fails only on a device that has already reported a fault, or as the process ends.
template <auto Destroy>
struct Release {
  void operator()(auto* handle) const { static_cast<void>(Destroy(handle)); }
};

template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<Destroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

/// The device becomes current.
OwnedStream make_stream(std::uint32_t device);
/// On the current device.
OwnedEvent make_event(unsigned flags = cudaEventDisableTiming);

}  // namespace tenon::cuda
