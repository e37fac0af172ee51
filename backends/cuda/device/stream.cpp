// Equips a stream, and waits for it.
#include "device/stream.hpp"

#include <new>
#include <utility>

namespace tenon::cuda {

Stream::Stream(std::uint32_t device) : device_(device), native_(make_stream(device)), staging_(native()) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  cudnn_.reset(handle);
  check(cudnnSetStream(handle, native()), "cudnnSetStream");
  void* fault = nullptr;
  check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped | cudaHostAllocPortable), "cudaHostAlloc");
  fault_.reset(new (fault) Fault{});
}

cudaStream_t Stream::enter() const {
  kit::cuda::use_device(device_);
  return native();
}

void Stream::wait() {
  const cudaError_t status = regardless_of_entry(device_, [&] { return staging_.finish(); });
  const Fault raised = std::exchange(*fault_, {});
  check(status, "cudaStreamSynchronize");
  raised.report();
}

}  // namespace tenon::cuda
