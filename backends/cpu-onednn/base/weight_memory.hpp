// Memory for packed weights, on huge pages where the system grants them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace tenon::cpu {

/// Zeroed memory, aligned to a cache line, that lives as long as a copy of the pointer does.
using WeightBuffer = std::shared_ptr<std::byte>;

/// Places buffers side by side, so that one that is smaller than a huge page still lies on one. Huge pages make
/// packing several times faster, and spare the TLB when weights are streamed. [any thread]
WeightBuffer allocate_weights(std::size_t bytes);

/// Tells packed weights apart: their host, the addresses of their constants, and the numbers that say how they are
/// read.
using WeightKey = std::array<std::uintptr_t, 12>;

/// What `pack` gives, unless a node that is still alive has packed the same weights. [any thread]
std::shared_ptr<const void> share_weights(const WeightKey& key,
                                          const std::function<std::shared_ptr<const void>()>& pack);

}  // namespace tenon::cpu
