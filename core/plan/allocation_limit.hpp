// The most bytes that a device gives in one allocation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>

#include "core/plan/plan.hpp"

namespace tenon {

inline constexpr std::size_t no_allocation_limit = std::numeric_limits<std::size_t>::max();

/// The size to allocate for some bytes, if a roomier one is wanted and the place may not allow it.
inline std::size_t within_largest_allocation(Place place, std::size_t bytes, std::size_t roomier) {
  return std::max(bytes, std::min(roomier, largest_allocation(place)));
}

}  // namespace tenon
