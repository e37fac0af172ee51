// Lets a higher layer keep state of its own on an object, by type, as Asio's services and LLVM's analyses do.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <typeindex>
#include <utility>

#include "core/os/fork_locks.hpp"

namespace tenon {

/// Thread-safe. What is attached sees to its own locking.
class Attachments {
 public:
  /// The one T, which the first call makes.
  template <typename T>
  std::shared_ptr<T> get() const {
    std::list<Entry> made;  // It is made outside the lock, and so another thread's may win.
    while (true) {
      {
        const BriefLock lock(this);
        if (const auto known = std::ranges::find(entries_, std::type_index(typeid(T)), &Entry::first);
            known != entries_.end()) {
          return std::static_pointer_cast<T>(known->second);
        }
        if (!made.empty()) {
          entries_.splice(entries_.begin(), made);
          return std::static_pointer_cast<T>(entries_.front().second);
        }
      }
      made.emplace_back(typeid(T), std::make_shared<T>());
    }
  }

  void clear() {
    std::list<Entry> dropped;
    const BriefLock lock(this);
    dropped.swap(entries_);
  }

 private:
  using Entry = std::pair<std::type_index, std::shared_ptr<void>>;

  mutable std::list<Entry> entries_;
};

}  // namespace tenon
