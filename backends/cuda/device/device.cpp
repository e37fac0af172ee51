// Opens a GPU, and lends its memory and streams.
#include "device/device.hpp"

namespace tenon::cuda {
namespace {

using kit::cuda::use_device;

/// The host keeps the buffers that it will use again. Whatever else is freed should soon be there for other libraries.
constexpr std::uint64_t most_spare_bytes = std::uint64_t{64} << 20U;

cudaDeviceProp supported_chip(std::uint32_t number) {
  constexpr std::pair oldest{7, 5};
  cudaDeviceProp chip{};
  check(cudaGetDeviceProperties(&chip, static_cast<int>(number)), "cudaGetDeviceProperties");
  if (std::pair(chip.major, chip.minor) < oldest) {
    kit::unsupported("device ", number, " (", chip.name, ") has compute capability ", chip.major, ".", chip.minor,
                     ", but the backend needs ", oldest.first, ".", oldest.second, " or later");
  }
  return chip;
}

/// The pool is the backend's own, so that an app's use of the default one is left alone.
Owned<cudaMemPool_t, cudaMemPoolDestroy> make_pool(std::uint32_t number) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = static_cast<int>(number);
  cudaMemPool_t made = nullptr;
  check(cudaMemPoolCreate(&made, &properties), "cudaMemPoolCreate");
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool(made);
  std::uint64_t threshold = most_spare_bytes;
  check(cudaMemPoolSetAttribute(made, cudaMemPoolAttrReleaseThreshold, &threshold), "cudaMemPoolSetAttribute");
  return pool;
}

}  // namespace

Device& Device::open(std::uint32_t number) {
  struct Opened {
    std::mutex mutex;
    std::map<std::uint32_t, Device> devices;
  };
  static auto* const opened = new Opened();
  const std::scoped_lock lock(opened->mutex);
  return opened->devices.try_emplace(number, number).first->second;
}

Device::Device(std::uint32_t number) : number_(number) {
  const cudaDeviceProp chip = supported_chip(number);
  total_bytes_ = chip.totalGlobalMem;
  use_device(number);
  if (chip.memoryPoolsSupported != 0) {
    pool_ = make_pool(number);
  }
  pool_stream_ = make_stream(number);
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "cublasLtCreate");
  cublas_.reset(handle);
}

cudaError_t Device::try_allocate(void** memory, std::size_t bytes) {
  return pool_ ? cudaMallocFromPoolAsync(memory, bytes, pool_.get(), pool_stream_.get()) : cudaMalloc(memory, bytes);
}

std::byte* Device::allocate(std::size_t bytes) {
  use_device(number_);
  void* memory = nullptr;
  cudaError_t status = cudaErrorMemoryAllocation;
  // A failed attempt may leave the pool holding all that it could get, so a hopeless one is not made.
  for (int attempt = 0; bytes <= total_bytes_ && attempt < 2 && status == cudaErrorMemoryAllocation; ++attempt) {
    status = try_allocate(&memory, bytes);
    if (status != cudaSuccess) {
      trim();
    }
  }
  if (status != cudaSuccess) {
    check(status, kit::message("cannot allocate ", bytes, " bytes on device ", number_).c_str());
  }
  // The memory is in order on the pool's stream alone.
  check(cudaStreamSynchronize(pool_stream_.get()), "cudaStreamSynchronize");
  return static_cast<std::byte*>(memory);
}

// These two fail only on a device that has already reported a fault, or as the process ends.
void Device::free(std::byte* memory) noexcept {
  static_cast<void>(regardless_of_entry(number_, [&] {
    if (!pool_) {
      return cudaFree(memory);
    }
    static_cast<void>(cudaFreeAsync(memory, pool_stream_.get()));
    // Only a wait has the pool give up what is above its threshold.
    return cudaStreamSynchronize(pool_stream_.get());
  }));
  static_cast<void>(cudaGetLastError());
}

void Device::trim() noexcept {
  if (pool_) {
    static_cast<void>(regardless_of_entry(number_, [&] {
      static_cast<void>(cudaStreamSynchronize(pool_stream_.get()));
      return cudaMemPoolTrimTo(pool_.get(), 0);
    }));
  }
  // The next check of a launch is not to blame for a failed allocation.
  static_cast<void>(cudaGetLastError());
}

DeviceMemory Device::own(std::size_t bytes) {
  return {bytes > 0 ? allocate(bytes) : nullptr, [this](std::byte* memory) { free(memory); }};
}

DeviceMemory Device::copy_of(std::span<const std::byte> bytes) {
  DeviceMemory memory = own(bytes.size());
  if (memory) {
    check(cudaMemcpyAsync(memory.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice, pool_stream_.get()),
          "cudaMemcpyAsync");
    check(cudaStreamSynchronize(pool_stream_.get()), "cudaStreamSynchronize");
  }
  return memory;
}

Stream& Device::borrow_stream() {
  if (const std::scoped_lock lock(mutex_); !spare_streams_.empty()) {
    Stream* spare = spare_streams_.back();
    spare_streams_.pop_back();
    return *spare;
  }
  auto made = std::make_unique<Stream>(number_);
  const std::scoped_lock lock(mutex_);
  // So that giving back cannot fail.
  spare_streams_.reserve(streams_.size() + 1);
  cudaStream_t native = made->native();
  return *streams_.emplace(native, std::move(made)).first->second;
}

void Device::give_back(Stream& stream) noexcept {
  // A fault that nobody waited for is not the next borrower's.
  *stream.fault() = {};
  const std::scoped_lock lock(mutex_);
  spare_streams_.push_back(&stream);
}

Stream& Device::stream(cudaStream_t native) {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(native);
  if (found == streams_.end()) {
    kit::failed("the stream is not one that the backend made for device ", number_);
  }
  return *found->second;
}

}  // namespace tenon::cuda
