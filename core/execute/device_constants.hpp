// The one copy of each weight on each device, which all of a Program's Contexts share.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "core/execute/workspace.hpp"

namespace tenon {

class DeviceConstants {
 public:
  /// Uploads the constant if this is its first use. Thread-safe.
  tenon_buffer* buffer_of(const ConstantPtr& constant, const Backend& backend, Workspace& workspace) {
    backend.begin_use();  // So the child of a fork is refused before it can find the mutex taken.
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Storage>& kept = uploaded_[{constant, &backend}];
    if (!kept) {
      std::shared_ptr<Storage> storage = workspace.allocate(&backend, constant->byte_size());
      Stream& stream = workspace.stream(backend);
      stream.copy({.data = const_cast<std::byte*>(constant->unaligned_data())}, {.buffer = storage->buffer},
                  constant->byte_size());
      stream.wait();
      constant->evict(0, constant->byte_size());
      kept = std::move(storage);
    }
    return kept->buffer;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<ConstantPtr, const Backend*>, std::shared_ptr<Storage>> uploaded_;
};

}  // namespace tenon
