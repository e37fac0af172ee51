// Makes streams and events.
#include "device/owned.hpp"

#include "tenon/cuda_launch.hpp"

namespace tenon::cuda {

OwnedStream make_stream(std::uint32_t device) {
  kit::cuda::use_device(device);
  cudaStream_t stream = nullptr;
  kit::cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return OwnedStream(stream);
}

OwnedEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  kit::cuda::check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  return OwnedEvent(event);
}

}  // namespace tenon::cuda
