// A CUDA stream, with all that kernels and copies need on it.
#pragma once

#include <cstdint>

#include "device/staging.hpp"
#include "kernels/fault.hpp"
#include "status.hpp"

namespace tenon::cuda {

/// Makes the device current for a call that ends something: a wait, a capture or an allocation. The host takes that as
/// ended whatever comes back, so the call is made even if the device cannot be entered. Its handle names the device
/// anyway.
template <typename Call>
cudaError_t regardless_of_entry(std::uint32_t device, const Call& call) {
  const kit::cuda::DeviceScope scope;
  if (cudaSetDevice(static_cast<int>(device)) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
  }
  return call();
}

/// It is made whole, since a capture would not allow making a part on first use. It serves one thread at a time.
class Stream {
 public:
  explicit Stream(std::uint32_t device);

  std::uint32_t device() const { return device_; }
  cudaStream_t native() const { return native_.get(); }
  /// The same, after making the device current.
  cudaStream_t enter() const;

  cudnnHandle_t cudnn() const { return cudnn_.get(); }
  Staging& staging() { return staging_; }
  /// The host and the device know it by the same address.
  Fault* fault() const { return fault_.get(); }

  /// Blocks until the work and the downloads have ended, and only then throws what went wrong in them.
  void wait();

 private:
  std::uint32_t device_;
  OwnedStream native_;
  Staging staging_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<Fault*, cudaFreeHost> fault_;
};

}  // namespace tenon::cuda
