// The distance, in elements, between neighbours along each axis of a tensor.
#pragma once

#include <cstdint>
#include <vector>

#include "channels_last.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::cpu {

using Strides = std::vector<std::int64_t>;

inline Strides dense_strides(kit::Sizes shape) {
  Strides strides(shape.size());
  std::uint64_t stride = 1;  // Unsigned, since the sizes of an empty tensor may overflow.
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(shape[axis]);
  }
  return strides;
}

/// For a tensor that is dense, or stored with its channels last.
inline Strides stored_strides(kit::Sizes shape, bool is_channels_last) {
  if (!is_channels_last || shape.size() < 3) {
    return dense_strides(shape);
  }
  Strides strides = dense_strides(channels_last_shape(shape));
  strides.pop_back();
  strides.insert(strides.begin() + 1, 1);
  return strides;
}

/// The strides with which a tensor is read when it is broadcast to `rank` axes: zero along those that repeat it.
inline Strides broadcast_strides(kit::Sizes shape, const Strides& strides, std::size_t rank) {
  Strides broadcast(rank, 0);
  for (std::size_t back = 1; back <= shape.size() && back <= rank; ++back) {
    broadcast[rank - back] = shape[shape.size() - back] == 1 ? 0 : strides[shape.size() - back];
  }
  return broadcast;
}

inline std::vector<std::int64_t> permuted(kit::Sizes values, kit::Sizes permutation) {
  std::vector<std::int64_t> result;
  result.reserve(permutation.size());
  for (const std::int64_t axis : permutation) {
    result.push_back(values[axis]);
  }
  return result;
}

}  // namespace tenon::cpu
