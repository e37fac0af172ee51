// Spare capacity along one axis of a tensor, into which a kernel appends. See abi/append.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shape_inference/attributes.hpp"
#include "tenon/dtype.hpp"

namespace tenon {

/// As that of a std::vector: the tensor's memory is laid out as if this axis had this size.
struct Capacity {
  std::size_t axis = 0;
  /// 0 for an ordinary tensor, which nothing appends to.
  std::int64_t size = 0;

  explicit operator bool() const { return size > 0; }
  bool operator==(const Capacity&) const = default;

  /// The dense array whose first corner a tensor of this shape fills.
  Integers around(std::span<const std::int64_t> shape) const;
  /// Whether the spare elements lie between the tensor's own. If they all come after them, it is dense.
  bool leaves_gaps(std::span<const std::int64_t> shape) const;
};

/// The capacity for a tensor that extends one of `past_length` along an axis: that of the past while it lasts, and
/// then half as much again as is needed.
Capacity capacity_to_extend(Capacity past, std::int64_t past_length, DType dtype, std::span<const std::int64_t> shape,
                            std::size_t axis);

}  // namespace tenon
