// Stride arithmetic. A stride is the distance, in elements, between neighbours along one axis.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenon/kit/tensor.hpp"

namespace tenon::kit {

using Strides = std::vector<std::int64_t>;

/// The strides of a dense row-major tensor: {12, 4, 1} for the shape {2, 3, 4}. Those of an empty tensor are all 0,
/// since its other sizes may be too large to multiply.
inline Strides contiguous_strides(Sizes shape) {
  Strides strides(shape.size());
  std::int64_t stride = product(shape) == 0 ? 0 : 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

/// The strides of a tensor [N, C, spatial...] that is stored as NHWC, in the order of its own axes: {60, 1, 15, 3} for
/// the shape {2, 3, 4, 5}. Below rank 3 they are the contiguous ones.
inline Strides channels_last_strides(Sizes shape) {
  if (shape.size() < 3) {
    return contiguous_strides(shape);
  }
  std::vector<std::int64_t> stored(shape.begin(), shape.end());
  std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
  Strides strides = contiguous_strides(stored);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

/// The strides that read a tensor as if it were broadcast to `rank` axes: 0 along those that repeat it.
inline Strides broadcast_strides(Sizes shape, Sizes strides, std::size_t rank) {
  Strides broadcast(rank, 0);
  for (std::size_t back = 1; back <= std::min(shape.size(), rank); ++back) {
    broadcast[rank - back] = shape[shape.size() - back] == 1 ? 0 : strides[shape.size() - back];
  }
  return broadcast;
}

/// The same for a contiguous `operand` that broadcasts to the shape `result`.
inline Strides broadcast_strides(Sizes operand, Sizes result) {
  return broadcast_strides(operand, contiguous_strides(operand), result.size());
}

/// Sizes or strides after a Transpose: item i of the result is `values[permutation[i]]`.
inline std::vector<std::int64_t> permuted(Sizes values, Sizes permutation) {
  std::vector<std::int64_t> result;
  result.reserve(permutation.size());
  for (const std::int64_t axis : permutation) {
    result.push_back(values[axis]);
  }
  return result;
}

/// One loop of a nest that walks several operands together.
template <std::size_t Operands>
struct StridedAxis {
  std::int64_t size;
  std::array<std::int64_t, Operands> strides;
};

/// Shortens a loop nest, outermost axis first, without changing the elements that it visits or their order: drops the
/// axes of size 1, and merges each axis into the one before it if every operand is contiguous across the two.
/// It works in place and allocates nothing. Returns how many axes are left at the front.
template <std::size_t Operands>
std::size_t collapse_contiguous_dims(std::span<StridedAxis<Operands>> axes) {
  std::size_t kept = 0;
  for (const StridedAxis<Operands> axis : axes) {
    if (axis.size == 1) {
      continue;
    }
    bool merges = kept > 0;
    for (std::size_t operand = 0; merges && operand < Operands; ++operand) {
      merges = axes[kept - 1].strides[operand] == axis.strides[operand] * axis.size;
    }
    if (merges) {
      axes[kept - 1] = {axes[kept - 1].size * axis.size, axis.strides};
    } else {
      axes[kept++] = axis;
    }
  }
  return kept;
}

}  // namespace tenon::kit
