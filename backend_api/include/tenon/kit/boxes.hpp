// The overlap of two boxes, by which NonMaxSuppression drops one.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "tenon/kit/host_device.hpp"

namespace tenon::kit {

class BoundingBox {
 public:
  /// From a centre and two lengths, or else from two opposite corners.
  TENON_HOST_DEVICE BoundingBox(const float* values, bool is_centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const double first = values[axis];
      const double second = values[axis + 2];
      starts_[axis] = is_centered ? first - (second / 2) : std::min(first, second);
      lengths_[axis] = is_centered ? second : std::abs(second - first);
    }
  }

  /// Rounded as float32, which is what the threshold is.
  TENON_HOST_DEVICE float intersection_over_union(const BoundingBox& other) const {
    double shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const double end = std::min(starts_[axis] + lengths_[axis], other.starts_[axis] + other.lengths_[axis]);
      shared *= std::max(end - std::max(starts_[axis], other.starts_[axis]), 0.0);
    }
    return shared > 0 ? static_cast<float>(shared / (area() + other.area() - shared)) : 0;
  }

 private:
  TENON_HOST_DEVICE double area() const { return lengths_[0] * lengths_[1]; }

  std::array<double, 2> starts_{};
  std::array<double, 2> lengths_{};
};

}  // namespace tenon::kit
