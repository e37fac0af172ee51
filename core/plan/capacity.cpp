#include "core/plan/capacity.hpp"

#include <algorithm>

#include "tenon/kit/tensor.hpp"

namespace tenon {

Integers Capacity::around(std::span<const std::int64_t> shape) const {
  Integers sizes(shape.begin(), shape.end());
  if (*this) {
    sizes[axis] = size;
  }
  return sizes;
}

bool Capacity::leaves_gaps(std::span<const std::int64_t> shape) const {
  return *this && size > shape[axis] && kit::product(shape.first(axis)) > 1;
}

Capacity capacity_to_extend(Capacity past, std::int64_t past_length, DType dtype, std::span<const std::int64_t> shape,
                            std::size_t axis) {
  const std::int64_t length = shape[axis];
  // A growing tensor never fills its capacity, so that its gaps, and with them the form of its plan, do not come and
  // go.
  if (past && past.axis == axis && (length < past.size || length == past_length)) {
    return past;
  }
  if (length == past_length) {
    return {axis, length};
  }
  // A short cache would otherwise move on every other call.
  constexpr std::int64_t least_positions = 128;
  constexpr std::int64_t least_bytes = std::int64_t{256} << 10U;
  const std::int64_t affordable = least_bytes / (bits_of(dtype) / 8) / (kit::product(shape) / length);
  return {axis, length + std::max({length / 2, std::min(least_positions, affordable), std::int64_t{2}})};
}

}  // namespace tenon
