#include "core/eager/lane.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// Kernels share the runtime's threads among themselves, so more tasks at once would gain little.
constexpr std::size_t most_host_tasks = 4;

}  // namespace

HostLane::HostLane(const std::shared_ptr<const Platform>& platform, Engine& engine)
    : Lane(engine.add_queue(std::min<std::size_t>(platform->host.thread_count, most_host_tasks))),
      platform_(platform),
      pool_(platform, nullptr) {}

std::shared_ptr<Storage> HostLane::allocate(Place /*place*/, std::size_t bytes) {
  if (std::shared_ptr<Storage> idle = pool_.reuse(bytes)) {
    return idle;
  }
  if (pool_.is_crowded(bytes)) {
    pool_.trim();
  }
  return pool_.allocate(bytes);
}

void HostLane::run(const LaneTask& task, const Work& work) {
  std::list<Workspace> taken;
  std::unique_lock lock(idle_mutex_);
  if (idle_.empty()) {
    idle_.emplace_back(platform_, this);
  }
  taken.splice(taken.begin(), idle_, idle_.begin());
  lock.unlock();
  taken.front().set_watch(task.watch);
  work(taken.front());
  lock.lock();
  idle_.splice(idle_.begin(), taken);
}

void HostLane::trim() {
  const std::scoped_lock lock(idle_mutex_);
  idle_.clear();
  pool_.trim();
}

}  // namespace tenon
