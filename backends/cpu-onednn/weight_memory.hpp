// Memory for packed weights, on huge pages where the system grants them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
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

  /// Tells packed weights apart: the address of their constant, and the numbers that say how it is read.
  using Key = std::array<std::uintptr_t, 4>;

  /// What `pack` gives, unless a node that is still alive has packed the same weights. [any thread]
  std::shared_ptr<const void> share(const Key& key, const std::function<std::shared_ptr<const void>()>& pack);

 private:
  std::mutex mutex_;
  std::weak_ptr<std::byte> open_;  ///< The mapping being filled, which ends with the last weight in it.
  std::size_t used_ = 0;
  std::size_t capacity_ = 0;
  std::map<Key, std::weak_ptr<const void>> shared_;
  std::size_t next_sweep_ = 0;  ///< The size of `shared_` at which its dead entries are dropped.
};

}  // namespace tenon::cpu
