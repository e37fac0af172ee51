// Moves elements into a tensor by their width alone, so that one kernel serves every element type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenon/kit/tensor.hpp"

namespace tenon::reference {

/// A dense output. Positions count elements, and every source has the output's width.
class Target {
 public:
  explicit Target(kit::Tensor tensor);

  void copy(std::int64_t to, kit::Tensor source, std::int64_t from, std::int64_t count = 1) const;
  /// The whole of a source of the same count.
  void copy_all(kit::Tensor source) const { copy(0, source, 0, count_); }
  /// Fills the tensor in order with the source's elements at `first + index·strides`, for each index of `sizes`.
  void copy_strided(kit::Tensor source, kit::Sizes sizes, kit::Sizes strides, std::int64_t first = 0) const;

  /// Sets every element to one of the source's.
  void fill(kit::Tensor source, std::int64_t from = 0) const;
  /// Sets every element to zero, false or the empty string.
  void clear() const;

 private:
  DType dtype_;
  std::int64_t count_;
  std::byte* data_;
};

}  // namespace tenon::reference
