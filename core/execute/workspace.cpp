#include "core/execute/workspace.hpp"

#include <algorithm>

#include "core/plan/allocation_limit.hpp"

namespace tenon {
namespace {

/// Further buffers are freed with their last tensor, which keeps a take quick.
constexpr std::size_t most_pooled = 256;
/// A buffer that has been passed over this often no longer suits the sizes in use.
constexpr std::uint64_t most_idle_takes = 64;
constexpr std::size_t small_buffer = 4096;
constexpr std::size_t paged_buffer = std::size_t{64} << 10U;
/// With this much left, the memory limit is one that nobody has lowered.
constexpr std::size_t ample_room = std::size_t{1} << 39U;
/// A large buffer is also freed after this many calls without use.
constexpr std::uint64_t most_idle_calls = 64;
constexpr std::size_t large_buffer = std::size_t{1} << 20U;

/// Sizes that creep up, like a decoder's cache, then cost few allocations.
std::size_t with_headroom(Place place, std::size_t bytes) {
  return within_largest_allocation(place, bytes, bytes + bytes / 8);
}

/// The finaliser of SplitMix64, which makes nearby numbers unrelated.
std::uint64_t scrambled(std::uint64_t value) {
  value += 0x9E3779B97F4A7C15ULL;
  value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  value = (value ^ (value >> 27U)) * 0x94D049BB133111EBULL;
  return value ^ (value >> 31U);
}

}  // namespace

std::shared_ptr<Storage> allocate_on(Place place, std::size_t bytes, const std::shared_ptr<const Platform>& platform) {
  if (const std::size_t limit = largest_allocation(place); bytes > limit) {
    failed("a tensor needs {} bytes, and the largest allocation of {} is {}", bytes, place->name, limit);
  }
  MemoryBudget::Charge charge = platform->budget.charge(bytes);
  std::shared_ptr<Storage> storage =
      place == nullptr ? Storage::on_host(bytes) : Storage::on_device(*place, bytes, platform);
  storage->charge = std::move(charge);
  return storage;
}

std::shared_ptr<Storage> Workspace::allocate(Place place, std::size_t bytes) const {
  const bool is_callers = allocator_ != nullptr && (place == nullptr || place == async_device_);
  return is_callers ? allocator_->allocate(place, bytes) : allocate_on(place, bytes, platform_);
}

Tensor Workspace::clone(const Tensor& tensor) const {
  std::size_t bytes = tensor.byte_size();
  if (tensor.dtype() == DType::string) {
    for (const tenon_string& element : tensor.values<const tenon_string>()) {
      bytes += element.length;
    }
  }
  MemoryBudget::Charge charge = platform_->budget.charge(bytes);
  Tensor copy = tensor.clone();
  TensorAccess::storage(copy)->charge = std::move(charge);
  return copy;
}

void Workspace::retire(const std::shared_ptr<const void>& used) const {
  if (allocator_ != nullptr && used) {
    allocator_->keep(used);
  }
}

void Workspace::trim() {
  arenas_.clear();
  pool_.clear();
  text_.clear();
  undo_log_.trim();
}

const Storage& Workspace::arena(Place place, std::size_t part, std::size_t bytes) {
  std::shared_ptr<Storage>& arena = arenas_[{place, part}];
  if (arena && arena->capacity < bytes) {
    arena = nullptr;
    bytes = platform_->budget.has_room_for(with_headroom(place, bytes)) ? with_headroom(place, bytes) : bytes;
  }
  if (!arena) {
    arena = allocate(place, bytes);
  }
  return *arena;
}

std::shared_ptr<Storage> Workspace::take(Place place, std::size_t bytes) {
  if (allocator_ != nullptr) {
    return allocate(place, bytes);
  }
  ++takes_;
  Pooled* best = nullptr;
  bool has_outgrown_one = false;
  for (Pooled& pooled : pool_) {
    const bool is_better = pooled.capacity >= bytes && pooled.capacity <= 2 * bytes + small_buffer &&
                           (best == nullptr || pooled.capacity < best->capacity);
    const bool is_outgrown = !has_outgrown_one && pooled.capacity < bytes && bytes <= 2 * pooled.capacity;
    if ((is_better || is_outgrown) && pooled.storage.use_count() == 1 && pooled.storage->place == place) {
      best = is_better ? &pooled : best;
      has_outgrown_one = has_outgrown_one || is_outgrown;
    }
  }
  if (best != nullptr && is_sole(best->storage)) {
    best->last_taken = takes_;
    best->last_call = calls_;
    return best->storage;
  }
  const bool has_room = platform_->budget.has_room_for(with_headroom(place, bytes));
  sweep_pool(!has_room);
  // Pages that are never touched cost the host nothing, while new ones for a cache that is fed back cost many faults.
  const bool is_headroom_free = place == nullptr && bytes >= paged_buffer && platform_->budget.has_room_for(ample_room);
  const bool gets_headroom = has_room && (has_outgrown_one || is_headroom_free);
  std::shared_ptr<Storage> storage = allocate(place, gets_headroom ? with_headroom(place, bytes) : bytes);
  if (pool_.size() < most_pooled) {
    pool_.push_back({storage, takes_, calls_, storage->capacity});
  }
  return storage;
}

void Workspace::sweep_pool(bool frees_all_idle) {
  const std::size_t count = pool_.size();
  std::erase_if(pool_, [&](const Pooled& pooled) {
    const bool is_stale = takes_ - pooled.last_taken > most_idle_takes + count;
    return pooled.storage.use_count() == 1 ? is_stale || frees_all_idle : is_stale && count == most_pooled;
  });
}

void Workspace::begin_call() {
  text_.clear();
  // A prompt's logits would otherwise stay for as long as every later take finds a buffer.
  if (++calls_ % most_idle_calls == 0) {
    std::erase_if(pool_, [&](const Pooled& pooled) {
      return calls_ - pooled.last_call > most_idle_calls && pooled.capacity > large_buffer &&
             pooled.storage.use_count() == 1;
    });
  }
}

void Workspace::remove_from_pool(const Storage& storage) noexcept {
  std::erase_if(pool_, [&](const Pooled& pooled) { return pooled.storage.get() == &storage; });
}

Stream& Workspace::stream(const Backend& backend) {
  if (&backend == async_device_) {
    return *allocator_->stream();
  }
  const auto known = std::ranges::find(streams_, &backend, [](const Stream& stream) { return &stream.backend(); });
  return known != streams_.end() ? *known : streams_.emplace_back(backend);
}

void Workspace::finish() {
  for (Stream& stream : streams_) {
    if (stream.is_busy()) {
      stream.wait();
    }
  }
}

void Workspace::drain() noexcept {
  if (async_device_ != nullptr) {
    allocator_->stream()->drain();
  }
  for (Stream& stream : streams_) {
    stream.drain();
  }
}

void Workspace::note_failed_capture(const Error& fault) {
  if (!std::exchange(has_failed_capture_, true)) {
    platform_->host.write_log(LogLevel::warning,
                              fmt::format("some steps cannot be recorded, and so run one by one: {}", fault.what()));
  }
}

std::uint64_t Workspace::draw_key(std::uint64_t node_identity) {
  const std::uint64_t sequence = scrambled(scrambled(scrambled(platform_->config.seed) ^ epoch_) ^ node_identity);
  return scrambled(sequence ^ state_of(node_identity).keys_drawn++);
}

void Workspace::reset(std::uint64_t epoch) {
  epoch_ = epoch;
  for (auto& [identity, state] : states_) {
    state.memory.clear();
    state.keys_drawn = 0;
  }
}

}  // namespace tenon
