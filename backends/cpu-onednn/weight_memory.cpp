// Maps memory for packed weights.
#include "weight_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "arithmetic.hpp"

namespace tenon::cpu {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
/// The first weights lie on small pages, so that a tiny model does not pay for a huge one.
constexpr std::size_t first_mapping = std::size_t{512} << 10;
constexpr std::size_t largest_shared_mapping = std::size_t{64} << 20;

WeightBuffer map(std::size_t bytes) {
  const std::size_t slack = bytes >= huge_page ? huge_page : 0;
  const std::size_t mapped = bytes + slack;
  void* const region = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) {
    throw std::bad_alloc();
  }
  void* start = region;
  if (slack > 0) {
    std::size_t space = mapped;
    std::align(huge_page, bytes, start, space);
    madvise(start, bytes, MADV_HUGEPAGE);  // Only advice: small pages serve too.
  }
  return {static_cast<std::byte*>(start), [region, mapped](std::byte* /*start*/) { munmap(region, mapped); }};
}

}  // namespace

WeightBuffer WeightMemory::allocate(std::size_t bytes) {
  const std::size_t size = round_up<std::size_t>(std::max<std::size_t>(bytes, 1), cache_line);
  if (size > largest_shared_mapping) {
    return map(size);
  }
  const std::scoped_lock lock(mutex_);
  WeightBuffer mapping = open_.lock();
  if (!mapping || size > capacity_ - used_) {
    const std::size_t capacity = !mapping && size <= first_mapping ? first_mapping : largest_shared_mapping;
    mapping = map(capacity);
    open_ = mapping;
    capacity_ = capacity;
    used_ = 0;
  }
  std::byte* const start = mapping.get() + used_;
  used_ += size;
  return {mapping, start};
}

std::shared_ptr<const void> WeightMemory::share(const Key& key,
                                                const std::function<std::shared_ptr<const void>()>& pack) {
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<const void> existing = shared_[key].lock()) {
    return existing;
  }
  lock.unlock();
  std::shared_ptr<const void> packed = pack();
  lock.lock();
  shared_[key] = packed;
  if (shared_.size() >= next_sweep_) {
    std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * shared_.size();
  }
  return packed;
}

}  // namespace tenon::cpu
