// Two simulated GPUs, behind those functions of CUDA, cuBLASLt and cuDNN that the backend calls.
//
// They are as unforgiving as NVIDIA's manuals allow. Queued work is done only when somebody waits for it, fresh memory
// holds NaN, and a call fails if its device is not current, if an operand is misplaced, or if a capture forbids it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "counts.hpp"

namespace tenon::simulation {

using Work = std::function<void()>;

/// Held by every call.
std::unique_lock<std::recursive_mutex> lock();
/// Needs the lock.
Counts& counts();
int current_device();

/// Whether the bytes lie within one allocation of the device, and start at a multiple of `alignment`.
bool is_on_device(int device, const void* memory, std::size_t bytes, std::size_t alignment = 1);

}  // namespace tenon::simulation

struct CUstream_st final {
  /// Queues a kernel, or fails as CUDA would. Other plugins cannot link to this one, and so it is called through a
  /// slot.
  std::function<cudaError_t(tenon::simulation::Work)> launch;

  int device = 0;
  std::deque<tenon::simulation::Work> queue;
  std::uint64_t finished = 0;
  std::optional<std::vector<tenon::simulation::Work>> capture;
};
