// The plans of one segment, for the sets of sizes that were used last.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "core/plan/plan.hpp"

namespace tenon {

/// Everything that a plan depends on.
using PlanKey = std::vector<std::int64_t>;

/// Thread-safe. A plan that is evicted lives on while a Context uses it.
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  /// Plans are built one at a time, while other threads go on finding theirs.
  template <typename Build>
  std::shared_ptr<const Plan> obtain(const PlanKey& key, const Build& build) {
    if (std::shared_ptr<const Plan> plan = find(key)) {
      return plan;
    }
    const std::scoped_lock building(building_);
    std::shared_ptr<const Plan> plan = find(key);
    if (!plan) {
      plan = std::make_shared<const Plan>(build());
      insert(key, plan);
    }
    return plan;
  }

  void clear() {
    const std::scoped_lock lock(building_, entries_mutex_);
    entries_.clear();
  }

 private:
  struct Entry {
    PlanKey key;
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<const Plan> find(const PlanKey& key) {
    const std::scoped_lock lock(entries_mutex_);
    const auto entry = std::ranges::find(entries_, key, &Entry::key);
    if (entry == entries_.end()) {
      return nullptr;
    }
    entries_.splice(entries_.begin(), entries_, entry);
    return entry->plan;
  }

  void insert(const PlanKey& key, const std::shared_ptr<const Plan>& plan) {
    const std::scoped_lock lock(entries_mutex_);
    entries_.push_front({key, plan});
    if (entries_.size() > capacity_) {
      entries_.pop_back();
    }
  }

  std::size_t capacity_;
  std::mutex building_;
  std::mutex entries_mutex_;
  std::list<Entry> entries_;  ///< The last used first.
};

}  // namespace tenon
