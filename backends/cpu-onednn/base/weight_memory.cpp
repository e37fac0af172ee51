// Cuts buffers from one reserve of address space. Each owns its pages, so that none keeps another's alive.
#include "base/weight_memory.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <span>
#include <utility>

#include "base/arithmetic.hpp"

namespace tenon::cpu {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
/// The first weights lie on small pages, so that a tiny model does not pay for a huge one.
constexpr std::size_t first_reserve = std::size_t{512} << 10;
constexpr std::size_t later_reserve = std::size_t{64} << 20;
/// A smaller buffer would waste much of its last page, and comes from the heap.
constexpr std::size_t fewest_pages = 8;

struct WeightPool {
  std::mutex mutex;
  std::span<std::byte> reserve;  ///< Mapped, and not yet handed out.
  std::map<WeightKey, std::weak_ptr<const void>> shared;
};

// The pool is never freed, since a runtime with static lifetime may outlive it. A forked child starts a new one:
// another thread may have held the lock, and taking it before the fork could deadlock with the host's locks.
WeightPool* weight_pool = new WeightPool;
[[maybe_unused]] const int renews_pool = pthread_atfork(nullptr, nullptr, [] { weight_pool = new WeightPool; });

/// Takes its key out of the pool when its last reader is gone.
struct SharedWeights {
  ~SharedWeights() {
    const std::scoped_lock lock(weight_pool->mutex);
    const auto found = weight_pool->shared.find(key);
    if (found != weight_pool->shared.end() && found->second.expired()) {
      weight_pool->shared.erase(found);
    }
  }

  WeightKey key;
  std::shared_ptr<const void> packed;
};

std::shared_ptr<const void> find_shared(const WeightKey& key) {
  const std::scoped_lock lock(weight_pool->mutex);
  const auto found = weight_pool->shared.find(key);
  return found != weight_pool->shared.end() ? found->second.lock() : nullptr;
}

void unmap(std::span<std::byte> pages) {
  if (!pages.empty()) {
    munmap(pages.data(), pages.size());
  }
}

std::span<std::byte> map_pages(std::size_t bytes) {
  const std::size_t slack = bytes >= huge_page ? huge_page : 0;
  void* const start = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw std::bad_alloc();
  }
  const std::span mapped(static_cast<std::byte*>(start), bytes + slack);
  if (slack == 0) {
    return mapped;
  }
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(start) % huge_page;
  unmap(mapped.first(lead));
  unmap(mapped.last(slack - lead));
  madvise(mapped.data() + lead, bytes, MADV_HUGEPAGE);  // Only advice: small pages serve too.
  return mapped.subspan(lead, bytes);
}

std::span<std::byte> take_pages(std::size_t bytes) {
  if (bytes > later_reserve / 4) {
    return map_pages(bytes);
  }
  const std::scoped_lock lock(weight_pool->mutex);
  std::span<std::byte>& reserve = weight_pool->reserve;
  if (bytes > reserve.size()) {
    const bool is_first = reserve.data() == nullptr && bytes <= first_reserve;
    unmap(std::exchange(reserve, map_pages(is_first ? first_reserve : later_reserve)));
  }
  return std::exchange(reserve, reserve.subspan(bytes)).first(bytes);
}

}  // namespace

WeightBuffer allocate_weights(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (bytes < fewest_pages * page) {
    constexpr std::align_val_t alignment{cache_line};
    return {new (alignment) std::byte[bytes](), [](std::byte* start) { operator delete[](start, alignment); }};
  }
  const std::span<std::byte> pages = take_pages(round_up(bytes, page));
  return {pages.data(), [pages](std::byte* /*start*/) { unmap(pages); }};
}

std::shared_ptr<const void> share_weights(const WeightKey& key,
                                          const std::function<std::shared_ptr<const void>()>& pack) {
  if (std::shared_ptr<const void> existing = find_shared(key)) {
    return existing;
  }
  const auto entry = std::make_shared<SharedWeights>(key, pack());
  std::shared_ptr<const void> packed(entry, entry->packed.get());
  const std::scoped_lock lock(weight_pool->mutex);
  weight_pool->shared[key] = packed;
  return packed;
}

}  // namespace tenon::cpu
