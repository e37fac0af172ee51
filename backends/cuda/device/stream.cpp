// Equips a stream, and waits for it.
#include "device/stream.hpp"

#include <new>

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
  enter();
  staging_.finish();
  fault_->report();
}

}  // namespace tenon::cuda
