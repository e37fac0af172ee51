// Keeps the few costly things that were used last: plans, variants of a model, and Programs for gradients.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <list>
#include <optional>
#include <utility>

#include "core/os/fork_locks.hpp"

namespace tenon {

/// Thread-safe, also across a fork. `Handle` shares what it refers to, which so lives on after it is evicted.
template <typename Key, typename Handle>
class RecentCache {
 public:
  explicit RecentCache(std::size_t capacity) : capacity_(capacity) {}

  /// Entries are built one at a time, while other threads go on finding theirs.
  template <typename Build>
  Handle obtain(const Key& key, const Build& build) {
    if (std::optional<Handle> known = find(key)) {
      return std::move(*known);
    }
    const std::scoped_lock building(building_);
    if (std::optional<Handle> known = find(key)) {
      return std::move(*known);
    }
    Handle built = build();
    insert({key, built});
    return built;
  }

  std::optional<Handle> find(const Key& key) {
    const BriefLock lock(this);
    const auto entry = std::ranges::find(entries_, key, &Entry::key);
    if (entry == entries_.end()) {
      return std::nullopt;
    }
    entries_.splice(entries_.begin(), entries_, entry);
    return entry->handle;
  }

  void clear() {
    const std::scoped_lock building(building_);
    std::list<Entry> evicted;
    const BriefLock lock(this);
    evicted.swap(entries_);
  }

 private:
  struct Entry {
    Key key;
    Handle handle;
  };

  void insert(Entry entry) {
    std::list<Entry> outside;
    outside.push_back(std::move(entry));
    const BriefLock lock(this);
    entries_.splice(entries_.begin(), outside);
    if (entries_.size() > capacity_) {
      outside.splice(outside.begin(), entries_, std::prev(entries_.end()));
    }
  }

  std::size_t capacity_;
  WorkMutex building_;
  std::list<Entry> entries_;  ///< The last used first.
};

}  // namespace tenon
