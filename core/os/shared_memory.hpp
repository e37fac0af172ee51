// Memory that two processes can map. It has no name, and goes when the last of them lets go.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/os/descriptor.hpp"

namespace tenon {

class SharedMemory {
 public:
  /// Offsets are multiples of this, which every page size divides.
  static constexpr std::size_t granule = std::size_t{64} << 10U;
  static constexpr std::size_t in_granules(std::size_t bytes) { return (bytes + granule - 1) / granule * granule; }

  enum class Access : std::uint8_t { read, write };

  /// Nobody can shrink it, so the other process cannot make a mapping fault.
  explicit SharedMemory(std::size_t bytes = 0);
  explicit SharedMemory(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  const Descriptor& descriptor() const { return descriptor_; }

  /// A page takes memory only once it is touched.
  void grow_to(std::size_t bytes) const;
  /// It grows as far as it has to.
  void write(std::size_t offset, std::span<const std::byte> bytes) const;
  /// Frees the pages, which read as zeros from then on.
  void discard(std::size_t offset, std::size_t bytes) const noexcept;

  std::shared_ptr<std::byte> map(std::size_t offset, std::size_t bytes, Access access) const;
  /// The first bytes, for a type that is valid as all zeros.
  template <typename T>
  std::shared_ptr<T> map_as() const {
    return std::reinterpret_pointer_cast<T>(map(0, sizeof(T), Access::write));
  }

 private:
  Descriptor descriptor_;
};

}  // namespace tenon
