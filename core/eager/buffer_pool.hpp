// A caching allocator: it keeps the memory of dead arrays for the next ones, in lists by size class.
#pragma once

#include <cstddef>
#include <memory>

#include "core/execute/workspace.hpp"

namespace tenon {

/// Thread-safe. A buffer comes back by itself, and may outlive the pool. On a device it is reused at once, which the
/// order of the device's one stream makes safe, and is freed only by `trim`.
class BufferPool {
 public:
  BufferPool(std::shared_ptr<const Platform> platform, Place place);

  /// An idle buffer, or a very small one; null if there is none.
  std::shared_ptr<Storage> reuse(std::size_t bytes);
  std::shared_ptr<Storage> allocate(std::size_t bytes);
  /// Whether it holds more idle memory than it should, before it allocates this much.
  bool is_crowded(std::size_t bytes) const;
  void trim();

 private:
  struct FreeLists;
  struct Lease;

  std::shared_ptr<const Platform> platform_;
  Place place_;
  std::shared_ptr<FreeLists> free_lists_;
};

}  // namespace tenon
