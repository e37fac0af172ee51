// A kernel's operand between guard bytes, on the host or on a device.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/execute/workspace.hpp"

namespace tenon::cli {

using Bytes = std::vector<unsigned char>;

class GuardedMemory {
 public:
  /// The tensor where it lies, with no guards yet.
  GuardedMemory(const tenon_tensor& tensor, Place place, Workspace& workspace);

  const tenon_tensor* tensor() const { return &tensor_; }
  Capacity capacity() const { return capacity_; }
  bool is_fenced() const { return storage_ != nullptr; }
  bool can_share_with(const GuardedMemory& other) const { return place_ == other.place_ && bytes_ == other.bytes_; }
  bool can_have_capacity(std::size_t axis) const;

  /// The same tensor in new memory between two guards. All of it, any spare capacity too, is filled with poison.
  GuardedMemory fenced(unsigned char poison, Capacity capacity = {}) const;
  /// For an output that its kernel sizes: as the kernel first finds it, and with the shape that it asks for.
  GuardedMemory unsized(const PlannedTensor& planned) const;
  GuardedMemory sized(const Integers& shape) const;
  /// The same tensor in the memory, and with the capacity, of a fenced one.
  GuardedMemory within(const GuardedMemory& other) const;

  /// The tensor's own bytes, with no gaps.
  Bytes read() const;
  /// For a fenced one. The rest becomes poison.
  void write(const Bytes& own) const;
  /// Throws if the poison is touched, in the guards or in the spare capacity.
  void require_guards(std::string_view name) const;

 private:
  /// The tensor's own bytes lie in `count` runs, which start `pitch` apart.
  struct Runs {
    std::size_t count;
    std::size_t length;
    std::size_t pitch;
  };

  Runs runs() const;
  std::size_t bytes_with_guards() const;
  Bytes read_with_guards() const;
  void move_to(std::shared_ptr<Storage> storage);
  void transfer(const tenon_tensor& source, const tenon_tensor& target, std::size_t count) const;

  tenon_tensor tensor_;
  Place place_;
  Workspace* workspace_;
  std::size_t bytes_;
  Capacity capacity_;
  unsigned char poison_ = 0;
  std::shared_ptr<Storage> storage_;
};

}  // namespace tenon::cli
