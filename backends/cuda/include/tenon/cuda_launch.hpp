// Checked calls of the CUDA runtime, for the backend and for any plugin that launches kernels on its streams.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "tenon/kit/cuda.hpp"

namespace tenon::kit::cuda {

/// Fails with "WHAT: CUDA's reason" unless the call succeeded.
inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    // The runtime also keeps the status for the next check of a launch, which is not to blame.
    static_cast<void>(cudaGetLastError());
    failed(what, ": ", cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
  }
}

/// To be called after each `<<<...>>>`.
inline void check_launch(const char* kernel) { check(cudaGetLastError(), kernel); }

/// Makes the device current on this thread.
inline void use_device(std::uint32_t device) { check(cudaSetDevice(static_cast<int>(device)), "cudaSetDevice"); }

/// Makes a plugin's CUDA calls invisible to whoever owns the thread. When it ends, the device and the context that were
/// current are so again. Meanwhile, waiting and allocating do not spoil a capture that another library has begun.
class DeviceScope {
 public:
  DeviceScope() noexcept {
    if (cudaGetDevice(&device_) != cudaSuccess || cudaThreadExchangeStreamCaptureMode(&mode_) != cudaSuccess) {
      device_ = no_device;
      static_cast<void>(cudaGetLastError());
    } else if (driver().get_context != nullptr) {
      driver().get_context(&context_);
    }
  }
  explicit DeviceScope(std::uint32_t device) : DeviceScope() { use_device(device); }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  ~DeviceScope() {
    if (device_ == no_device) {
      return;
    }
    static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
    // cudaSetDevice would make a context, of hundreds of megabytes, on a device that the thread may never have used.
    if (driver().set_context != nullptr && (context_ != nullptr || !is_current())) {
      driver().set_context(context_);
    }
    if (!is_current() && cudaSetDevice(device_) != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
    }
  }

 private:
  static constexpr int no_device = -1;

  /// The runtime finds these, so that a plugin need not link to the driver.
  struct Driver {
    int (*get_context)(void** context) = reinterpret_cast<decltype(get_context)>(find("cuCtxGetCurrent"));
    int (*set_context)(void* context) = reinterpret_cast<decltype(set_context)>(find("cuCtxSetCurrent"));
  };

  static void* find(const char* name) {
    constexpr unsigned version = 12000;
    void* function = nullptr;
    static_cast<void>(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, nullptr));
    return function;
  }
  static const Driver& driver() {
    static const Driver found;
    return found;
  }

  bool is_current() const {
    int now = no_device;
    return cudaGetDevice(&now) == cudaSuccess && now == device_;
  }

  int device_ = no_device;
  void* context_ = nullptr;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// The stream on which to queue the call's work. Its device becomes current.
inline cudaStream_t stream_of(const Call& call) {
  use_device(call.device());
  return call.stream<CUstream_st>();
}

}  // namespace tenon::kit::cuda
