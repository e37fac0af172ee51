#include "core/execute/workspace.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// Further buffers are freed with their last tensor, which keeps a take quick.
constexpr std::size_t most_pooled = 256;
/// A buffer that has been passed over this often no longer suits the sizes in use.
constexpr std::uint64_t most_idle_takes = 64;
constexpr std::size_t small_buffer = 4096;

/// Sizes that creep up, like a decoder's cache, then cost few allocations.
std::size_t with_headroom(std::size_t bytes) { return bytes + bytes / 8; }

/// The finaliser of SplitMix64, which makes nearby numbers unrelated.
std::uint64_t scrambled(std::uint64_t value) {
  value += 0x9E3779B97F4A7C15ULL;
  value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  value = (value ^ (value >> 27U)) * 0x94D049BB133111EBULL;
  return value ^ (value >> 31U);
}

}  // namespace

std::shared_ptr<Storage> allocate_on(Place place, std::size_t bytes, const std::shared_ptr<const Platform>& platform) {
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
}

const Storage& Workspace::arena(Place place, std::size_t bytes) {
  const auto known = std::ranges::find(arenas_, place, &Storage::place);
  if (known != arenas_.end()) {
    if ((*known)->capacity >= bytes) {
      return **known;
    }
    arenas_.erase(known);
    bytes = platform_->budget.has_room_for(with_headroom(bytes)) ? with_headroom(bytes) : bytes;
  }
  return *arenas_.emplace_back(allocate(place, bytes));
}

std::shared_ptr<Storage> Workspace::take(Place place, std::size_t bytes) {
  if (allocator_ != nullptr) {
    return allocate(place, bytes);
  }
  ++takes_;
  const auto is_idle = [](const Pooled& pooled) { return pooled.storage.use_count() == 1; };
  Pooled* best = nullptr;
  bool has_outgrown_one = false;
  for (Pooled& pooled : pool_) {
    const std::size_t capacity = pooled.storage->capacity;
    if (pooled.storage->place != place || !is_idle(pooled)) {
      continue;
    }
    has_outgrown_one = has_outgrown_one || (capacity < bytes && bytes <= 2 * capacity);
    if (capacity >= bytes && capacity <= 2 * bytes + small_buffer &&
        (best == nullptr || capacity < best->storage->capacity)) {
      best = &pooled;
    }
  }
  if (best != nullptr && is_sole(best->storage)) {
    best->last_taken = takes_;
    return best->storage;
  }
  const bool has_room = platform_->budget.has_room_for(with_headroom(bytes));
  std::erase_if(pool_, [&](const Pooled& pooled) {
    const bool is_stale = takes_ - pooled.last_taken > most_idle_takes + pool_.size();
    return is_idle(pooled) ? is_stale || !has_room : is_stale && pool_.size() == most_pooled;
  });
  std::shared_ptr<Storage> storage = allocate(place, has_outgrown_one && has_room ? with_headroom(bytes) : bytes);
  if (pool_.size() < most_pooled) {
    pool_.push_back({storage, takes_});
  }
  return storage;
}

Stream& Workspace::stream(const Backend& backend) {
  if (&backend == async_device_) {
    return *allocator_->stream();
  }
  const auto known = std::ranges::find(streams_, &backend, [](const Stream& stream) { return &stream.backend(); });
  return known != streams_.end() ? *known : streams_.emplace_back(backend);
}

void Workspace::drain() noexcept {
  if (async_device_ != nullptr) {
    allocator_->stream()->drain();
  }
  for (Stream& stream : streams_) {
    stream.drain();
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
