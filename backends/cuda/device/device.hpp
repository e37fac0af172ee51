// One GPU: its pool of memory, its streams, and the libraries' handles on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "device/stream.hpp"

namespace tenon::cuda {

using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// Any thread may call it, whichever device is current there. But for `free` and `trim`, it may leave its own current.
///
/// All runtimes share it, and neither it nor its streams are ever destroyed. Destroying a handle of cuDNN or cuBLASLt
/// waits for the whole device, which breaks any capture on another thread, and may crash once the process is ending.
class Device {
 public:
  /// Opens the device on its first use. Declines a chip that the kernels were not built for.
  static Device& open(std::uint32_t number);

  explicit Device(std::uint32_t number);

  std::uint32_t number() const { return number_; }

  /// Memory that any stream may use at once. Running out is a fault that leaves the device as it was.
  std::byte* allocate(std::size_t bytes);
  /// Hands back memory that no queued work uses.
  void free(std::byte* memory) noexcept;
  /// Hands what the pool has spare back to the driver.
  void trim() noexcept;
  DeviceMemory own(std::size_t bytes);
  DeviceMemory copy_of(std::span<const std::byte> bytes);

  /// Serves every stream and thread.
  cublasLtHandle_t cublas() const { return cublas_.get(); }

  /// A stream that nobody else has. It must be idle when it is given back.
  Stream& borrow_stream();
  void give_back(Stream& stream) noexcept;
  Stream& stream(cudaStream_t native);

 private:
  cudaError_t try_allocate(void** memory, std::size_t bytes);

  std::uint32_t number_;
  std::size_t total_bytes_;
  /// Null on a device that has no pools, as some virtual GPUs do.
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  /// Orders the pool, and has no other work to wait behind.
  OwnedStream pool_stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  std::mutex mutex_;
  std::map<cudaStream_t, std::unique_ptr<Stream>> streams_;
  std::vector<Stream*> spare_streams_;
};

}  // namespace tenon::cuda
