// The started backend: its settings and its devices.
#pragma once

#include <cstdint>
#include <memory>

#include "tenon/kit/cuda.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cuda {

using kit::cuda::address;
using kit::cuda::check;
using kit::cuda::check_launch;
using kit::cuda::scratch_of;
using kit::cuda::stream_of;
using kit::cuda::use_device;

/// A standard operator on the kind of device "cuda".
inline kit::KernelTarget on_cuda(const char* op, std::int64_t revision = 1) {
  return {"", op, revision, kit::cuda::device_kind};
}

/// The least precision in which convolutions and matrix products may multiply float32 operands.
enum class Precision { float32, tf32, float16, bfloat16 };

class Backend : public kit::Backend {
 public:
  Backend(kit::Host host, kit::Settings settings);
  ~Backend() override;

  static Backend& of(void* backend) { return *static_cast<Backend*>(static_cast<kit::Backend*>(backend)); }

  /// Whether the runtime only plans. Then `create` and `prepare` must not touch a device, and nothing runs.
  bool is_ahead_of_time;
  Precision precision;
};

}  // namespace tenon::cuda
