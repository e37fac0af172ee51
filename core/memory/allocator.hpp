// Memory that a caller supplies for its runs.
#pragma once

#include <cstddef>
#include <memory>

#include "core/memory/storage.hpp"
#include "core/memory/stream.hpp"

namespace tenon {

/// One for a device is stream-ordered, like cudaMallocAsync: it also supplies the stream, which outlasts each run. So
/// a run need not wait for the device at its end, and memory that is freed can serve later work at once.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Null for the host.
  virtual Place device() const = 0;
  /// On the host or on that device.
  virtual std::shared_ptr<Storage> allocate(Place place, std::size_t bytes) = 0;
  /// Only for a device.
  virtual Stream* stream() { return nullptr; }
  /// Keeps something alive until the device has passed all that is queued.
  virtual void keep(const std::shared_ptr<const void>& /*used*/) {}
};

}  // namespace tenon
