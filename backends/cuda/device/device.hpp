// One GPU: its pool of memory, and the libraries' handles on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "device/owned.hpp"
#include "kernels/fault.hpp"
#include "status.hpp"

namespace tenon::cuda {

using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// These two make their handle on the current device.
OwnedStream make_stream();
OwnedEvent make_event(unsigned flags = cudaEventDisableTiming);

/// Any thread may call it, whichever device is current there.
class Device {
 public:
  /// Declines a chip that the kernels were not built for.
  explicit Device(std::uint32_t number);

  std::uint32_t number() const { return number_; }

  /// Memory that any stream may use at once. Running out is a fault that leaves the device as it was.
  std::byte* allocate(std::size_t bytes);
  /// Hands memory that no queued work uses back to the pool.
  void free(std::byte* memory) noexcept;
  DeviceMemory own(std::size_t bytes);
  DeviceMemory copy_of(std::span<const std::byte> bytes);

  /// For work outside any call, such as timing algorithms.
  cudaStream_t service_stream() const { return service_stream_.get(); }
  /// Serves every stream and thread.
  cublasLtHandle_t cublas() const { return cublas_.get(); }

  /// Makes what kernels need for each stream, since a capture would not allow making it on first use.
  void add_stream(cudaStream_t stream);
  void remove_stream(cudaStream_t stream);
  /// Serves one thread at a time.
  cudnnHandle_t cudnn(cudaStream_t stream) { return equipment_of(stream).cudnn.get(); }
  /// The host and the device know it by the same address.
  Fault& fault(cudaStream_t stream) { return *equipment_of(stream).fault; }

 private:
  struct Equipment {
    Owned<cudnnHandle_t, cudnnDestroy> cudnn;
    Owned<Fault*, cudaFreeHost> fault;
  };

  const Equipment& equipment_of(cudaStream_t stream);

  std::uint32_t number_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  OwnedStream service_stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  std::mutex mutex_;
  std::map<cudaStream_t, Equipment> equipment_;
};

}  // namespace tenon::cuda
