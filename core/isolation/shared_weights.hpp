// Large constants in shared memory. Each is copied there once, however many regions and workers read it.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <utility>

#include "core/os/fork_locks.hpp"
#include "core/os/shared_memory.hpp"
#include "shape_inference/attributes.hpp"

namespace tenon {

/// The app's side. Thread-safe. The child of a fork needs one of its own.
class SharedWeights : public std::enable_shared_from_this<SharedWeights> {
 public:
  /// The offset of a constant's elements. They are freed with the last holder, and no offset is used twice.
  using Block = std::shared_ptr<const std::size_t>;

  const SharedMemory& memory() const { return memory_; }
  bool is_inherited() const { return generation_ != fork_generation(); }

  Block share(const ConstantPtr& constant);

 private:
  struct Copy;
  /// Reshaping a constant keeps its address.
  using Extent = std::pair<const std::byte*, std::size_t>;

  SharedMemory memory_;
  std::uint32_t generation_ = fork_generation();
  std::atomic<std::size_t> end_ = 0;
  std::map<Extent, std::weak_ptr<const std::size_t>> blocks_;
};

/// The worker's side. Thread-safe. A weight keeps one address, by which backends tell that they have packed it.
class MappedWeights {
 public:
  explicit MappedWeights(Descriptor memory) : memory_(std::move(memory)) {}

  ConstantPtr constant_at(std::size_t offset, DType dtype, Integers shape);

 private:
  struct Mapping;

  SharedMemory memory_;
  std::mutex mutex_;
  std::map<std::size_t, std::weak_ptr<const Mapping>> mappings_;
};

}  // namespace tenon
