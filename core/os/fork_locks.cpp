#include "core/os/fork_locks.hpp"

#include <pthread.h>

#include <array>
#include <memory>

namespace tenon {
namespace {

struct alignas(64) Stripe {
  std::mutex mutex;
};

/// A prime, so that aligned addresses spread over all of them.
constinit std::array<Stripe, 17> stripes;
constinit std::atomic<std::uint32_t> present_generation = 1;

void lock_stripes() {
  for (Stripe& stripe : stripes) {
    stripe.mutex.lock();
  }
}

void unlock_stripes() {
  for (Stripe& stripe : stripes) {
    stripe.mutex.unlock();
  }
}

/// A fork calls the earliest handler last, so these locks are taken once it has waited for everything else.
[[maybe_unused]] const int is_fork_handled = pthread_atfork(lock_stripes, unlock_stripes, [] {
  ++present_generation;
  unlock_stripes();
});

}  // namespace

std::uint32_t fork_generation() { return present_generation.load(std::memory_order_relaxed); }

BriefLock::BriefLock(const void* object)
    : lock_(stripes[reinterpret_cast<std::uintptr_t>(object) % stripes.size()].mutex) {}

void WorkMutex::lock() {
  if (generation_ != fork_generation()) {
    const BriefLock brief(this);
    if (generation_ != fork_generation()) {
      std::construct_at(&mutex_);
      generation_ = fork_generation();
    }
  }
  mutex_.lock();
}

}  // namespace tenon
