#include "core/eager/buffer_pool.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <map>

#include "core/eager/locks.hpp"
#include "core/plan/allocation_limit.hpp"

namespace tenon {
namespace {

/// A pool may always keep this much idle, and more only if as much is in use.
constexpr std::size_t idle_allowance = std::size_t{256} << 20U;

/// Eight classes to each power of two waste an eighth at most.
std::size_t class_of(Place place, std::size_t bytes) {
  constexpr std::size_t smallest = 256;
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, smallest);
  return within_largest_allocation(place, bytes, std::max<std::size_t>((bytes + step - 1) / step, 1) * step);
}

/// Elements and bookkeeping in one allocation, which is cheaper than any pool.
template <std::size_t Bytes>
struct InlineStorage : Storage {
  InlineStorage() {  // NOLINT(modernize-use-equals-default)
    data = bytes.data() + (-reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment);
    capacity = Bytes;
  }

  /// What kernels are promised. Asking the allocator for it would cost more than the padding does.
  static constexpr std::size_t alignment = 64;
  std::array<std::byte, Bytes + alignment> bytes;
};

}  // namespace

struct BufferPool::FreeLists {
  bool is_crowded() const { return idle_bytes > std::max(idle_allowance, used_bytes); }

  std::map<std::size_t, std::list<std::shared_ptr<Storage>>> by_size;
  std::size_t idle_bytes = 0;
  std::size_t used_bytes = 0;
};

/// Holds the buffer in a node of a list, so that giving it back cannot fail.
struct BufferPool::Lease {
  ~Lease() {
    if (node.empty()) {
      return;
    }
    Storage& storage = *node.front();
    storage.layout = nullptr;
    const std::scoped_lock lock(buffers_mutex());
    free_lists->used_bytes -= storage.capacity;
    if (storage.place != nullptr || !free_lists->is_crowded()) {
      free_lists->idle_bytes += storage.capacity;
      auto& free_list = free_lists->by_size.find(storage.capacity)->second;
      free_list.splice(free_list.begin(), node);
    }
  }

  std::shared_ptr<FreeLists> free_lists;
  std::list<std::shared_ptr<Storage>> node;
};

BufferPool::BufferPool(std::shared_ptr<const Platform> platform, Place place)
    : platform_(std::move(platform)), place_(place), free_lists_(std::make_shared<FreeLists>()) {}

std::shared_ptr<Storage> BufferPool::reuse(std::size_t bytes) {
  constexpr std::size_t tiny = 128;
  constexpr std::size_t small = 768;
  if (place_ == nullptr && bytes <= tiny) {
    return std::make_shared<InlineStorage<tiny>>();
  }
  if (place_ == nullptr && bytes <= small) {
    return std::make_shared<InlineStorage<small>>();
  }
  const auto lease = std::make_shared<Lease>(free_lists_);
  const std::scoped_lock lock(buffers_mutex());
  const auto free_list = free_lists_->by_size.find(class_of(place_, bytes));
  if (free_list == free_lists_->by_size.end() || free_list->second.empty()) {
    return nullptr;
  }
  lease->node.splice(lease->node.begin(), free_list->second, free_list->second.begin());
  free_lists_->idle_bytes -= free_list->first;
  free_lists_->used_bytes += free_list->first;
  return {lease, lease->node.front().get()};
}

std::shared_ptr<Storage> BufferPool::allocate(std::size_t bytes) {
  const std::size_t size = platform_->budget.has_room_for(class_of(place_, bytes)) ? class_of(place_, bytes) : bytes;
  std::list node{allocate_on(place_, size, platform_)};
  const auto lease = std::make_shared<Lease>(free_lists_);
  const std::scoped_lock lock(buffers_mutex());
  free_lists_->by_size.try_emplace(size);
  free_lists_->used_bytes += size;
  lease->node.swap(node);
  return {lease, lease->node.front().get()};
}

bool BufferPool::is_crowded(std::size_t bytes) const {
  const std::scoped_lock lock(buffers_mutex());
  return free_lists_->is_crowded() ||
         (free_lists_->idle_bytes > 0 && !platform_->budget.has_room_for(class_of(place_, bytes)));
}

void BufferPool::trim() {
  std::list<std::shared_ptr<Storage>> freed;
  const std::scoped_lock lock(buffers_mutex());
  for (auto& [size, free_list] : free_lists_->by_size) {
    freed.splice(freed.end(), free_list);
  }
  free_lists_->idle_bytes = 0;
}

}  // namespace tenon
