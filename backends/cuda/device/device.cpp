// Opens a GPU, and lends memory from its pool.
#include "device/device.hpp"

#include <limits>

namespace tenon::cuda {
namespace {

using kit::cuda::use_device;

void require_supported_chip(std::uint32_t number) {
  constexpr int oldest_generation = 8;
  cudaDeviceProp chip{};
  check(cudaGetDeviceProperties(&chip, static_cast<int>(number)), "cudaGetDeviceProperties");
  if (chip.major < oldest_generation) {
    kit::unsupported("device ", number, " (", chip.name, ") has compute capability ", chip.major, ".", chip.minor,
                     ", but the backend needs ", oldest_generation, ".0 or later");
  }
}

}  // namespace

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return OwnedStream(stream);
}

OwnedEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  return OwnedEvent(event);
}

Device::Device(std::uint32_t number) : number_(number) {
  require_supported_chip(number);
  use_device(number);

  // The pool is the backend's own, so that an app's use of the default one is left alone.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = static_cast<int>(number);
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
  pool_.reset(pool);
  std::uint64_t kept_bytes = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "cudaMemPoolSetAttribute");

  service_stream_ = make_stream();
  add_stream(service_stream());
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "cublasLtCreate");
  cublas_.reset(handle);
}

std::byte* Device::allocate(std::size_t bytes) {
  use_device(number_);
  void* memory = nullptr;
  const auto attempt = [&] { return cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), service_stream()); };
  cudaError_t status = attempt();
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    check(cudaStreamSynchronize(service_stream()), "cudaStreamSynchronize");
    check(cudaMemPoolTrimTo(pool_.get(), 0), "cudaMemPoolTrimTo");
    status = attempt();
  }
  if (status != cudaSuccess) {
    check(status, kit::message("cannot allocate ", bytes, " bytes on device ", number_).c_str());
  }
  // The memory is in order on this stream alone, which seldom has anything else to do.
  check(cudaStreamSynchronize(service_stream()), "cudaStreamSynchronize");
  return static_cast<std::byte*>(memory);
}

void Device::free(std::byte* memory) noexcept {
  if (cudaSetDevice(static_cast<int>(number_)) == cudaSuccess) {
    static_cast<void>(cudaFreeAsync(memory, service_stream()));
  }
}

DeviceMemory Device::own(std::size_t bytes) {
  return {bytes > 0 ? allocate(bytes) : nullptr, [this](std::byte* memory) { free(memory); }};
}

DeviceMemory Device::copy_of(std::span<const std::byte> bytes) {
  DeviceMemory memory = own(bytes.size());
  if (memory) {
    check(cudaMemcpyAsync(memory.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice, service_stream()),
          "cudaMemcpyAsync");
    check(cudaStreamSynchronize(service_stream()), "cudaStreamSynchronize");
  }
  return memory;
}

void Device::add_stream(cudaStream_t stream) {
  use_device(number_);
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  Equipment equipment;
  equipment.cudnn.reset(handle);
  check(cudnnSetStream(handle, stream), "cudnnSetStream");
  void* fault = nullptr;
  check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped | cudaHostAllocPortable), "cudaHostAlloc");
  equipment.fault.reset(new (fault) Fault{});
  const std::scoped_lock lock(mutex_);
  equipment_[stream] = std::move(equipment);
}

void Device::remove_stream(cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  equipment_.erase(stream);
}

const Device::Equipment& Device::equipment_of(cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  const auto found = equipment_.find(stream);
  if (found == equipment_.end()) {
    kit::failed("the stream is not one that the backend made for device ", number_);
  }
  return found->second;
}

}  // namespace tenon::cuda
