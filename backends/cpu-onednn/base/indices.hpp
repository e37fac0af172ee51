// Reading the indices of gathers and scatters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenon/kit/guard.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::cpu {

/// Gives the index at a position, counted from the front of an axis of this size.
template <typename Index>
std::int64_t read_index(const std::byte* indices, std::int64_t position, std::int64_t axis, std::int64_t size) {
  Index index = 0;
  std::memcpy(&index, indices + position * sizeof index, sizeof index);
  if (index < -size || index >= size) [[unlikely]] {
    kit::invalid("index ", index, " is out of range for axis ", axis, " of size ", size);
  }
  return index < 0 ? index + size : index;
}

/// Where a row of a tensor of this shape, that is, one choice of all axes but the last, starts under other strides.
inline std::int64_t row_offset(std::int64_t row, kit::Sizes shape, kit::Sizes strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = shape.size() - 1; axis-- > 0; row /= shape[axis]) {
    offset += row % shape[axis] * strides[axis];
  }
  return offset;
}

}  // namespace tenon::cpu
