// The started backend: its settings and its devices.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "tenon/cuda_launch.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cuda {

using kit::cuda::address;
using kit::cuda::check;
using kit::cuda::check_launch;
using kit::cuda::scratch_of;
using kit::cuda::stream_of;
using kit::cuda::use_device;

/// The least precision in which convolutions and matmuls may multiply float32 operands.
enum class Precision { float32, tf32, float16, bfloat16 };

/// The way in which attention is computed wherever it applies. `automatic` goes by the sizes.
enum class AttentionMethod { automatic, tiles, cublas, cudnn };

class Algorithms;
class Device;

class Backend : public kit::Backend {
 public:
  Backend(kit::Host host, kit::Settings settings);
  ~Backend() override;

  static Backend& of(void* backend) { return *static_cast<Backend*>(static_cast<kit::Backend*>(backend)); }

  std::uint32_t device_count() const { return static_cast<std::uint32_t>(devices_.size()); }
  /// Thread-safe.
  Device& device(std::uint32_t number);
  Algorithms& algorithms() const { return *algorithms_; }

  /// Whether the runtime only plans. Then `create` and `prepare` must not touch a device, and nothing runs.
  bool is_ahead_of_time;
  Precision precision;
  AttentionMethod attention;
  /// Whether the algorithms for a convolution are timed, rather than taken in cuDNN's order.
  bool searches;

 private:
  std::mutex mutex_;
  /// Null for those that this runtime has not used.
  std::vector<Device*> devices_;
  std::unique_ptr<Algorithms> algorithms_;
};

void add_kernels(kit::Registry& registry);

}  // namespace tenon::cuda
