#include "core/isolation/shared_weights.hpp"

#include <bit>

namespace tenon {

struct SharedWeights::Copy {
  Copy(std::shared_ptr<SharedWeights> pool, ConstantPtr copied)
      : owner(std::move(pool)),
        original(std::move(copied)),
        bytes(SharedMemory::in_granules(original->byte_size())),
        offset(owner->end_.fetch_add(bytes)) {}
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  ~Copy() {
    if (!owner->is_inherited()) {
      owner->memory_.discard(offset, bytes);
    }
    const BriefLock lock(owner.get());
    const auto entry = owner->blocks_.find({original->unaligned_data(), original->byte_size()});
    if (entry != owner->blocks_.end() && entry->second.expired()) {
      owner->blocks_.erase(entry);
    }
  }

  std::shared_ptr<SharedWeights> owner;
  /// Holding it keeps any other constant from taking its address.
  ConstantPtr original;
  std::size_t bytes;
  std::size_t offset;
};

SharedWeights::Block SharedWeights::share(const ConstantPtr& constant) {
  const Extent extent{constant->unaligned_data(), constant->byte_size()};
  Block block;
  if (const BriefLock lock(this); blocks_.contains(extent)) {
    block = blocks_[extent].lock();
  }
  if (!block) {
    const auto copy = std::make_shared<const Copy>(shared_from_this(), constant);
    memory_.write(copy->offset, {extent.first, extent.second});
    constant->evict(0, extent.second);
    block = {copy, &copy->offset};
    const BriefLock lock(this);
    blocks_[extent] = block;
  }
  return block;
}

struct MappedWeights::Mapping final : ConstantSource {
  explicit Mapping(std::shared_ptr<std::byte> mapped) : elements(std::move(mapped)) {}

  std::shared_ptr<std::byte> elements;
};

ConstantPtr MappedWeights::constant_at(std::size_t offset, DType dtype, Integers shape) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Mapping> mapping = mappings_[offset].lock();
  if (!mapping) {
    const std::size_t bytes = byte_size(dtype, checked_count(shape));
    mapping = std::make_shared<const Mapping>(memory_.map(offset, bytes, SharedMemory::Access::read));
    mappings_[offset] = mapping;
    // Sweeping only at powers of two keeps the cost linear.
    if (std::has_single_bit(mappings_.size())) {
      std::erase_if(mappings_, [](const auto& entry) { return entry.second.expired(); });
    }
  }
  return std::make_shared<Constant>(dtype, std::move(shape), mapping->elements.get(), mapping);
}

}  // namespace tenon
