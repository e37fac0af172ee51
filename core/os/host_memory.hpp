// Host memory for tensors.
#pragma once

#include <cstddef>
#include <memory>

namespace tenon {

/// Uninitialised, never null, and aligned to a cache line. Large blocks lie in huge pages where the system allows.
std::shared_ptr<void> allocate_host_memory(std::size_t bytes);

}  // namespace tenon
