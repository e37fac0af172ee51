// Memory for packed weights, on huge pages where the system grants them.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

namespace tenon::cpu {

/// Zeroed memory, aligned to 64 bytes, that lives as long as a copy of the pointer does.
using WeightBuffer = std::shared_ptr<std::byte>;

/// Places weights side by side in large mappings, so that a weight smaller than a huge page still lies on one.
/// Huge pages make packing several times faster, and spare the TLB when weights are streamed.
class WeightMemory {
 public:
  /// [any thread]
  WeightBuffer allocate(std::size_t bytes);

 private:
  std::mutex mutex_;
  std::weak_ptr<std::byte> open_;  ///< The mapping being filled, which ends with the last weight in it.
  std::size_t used_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace tenon::cpu
