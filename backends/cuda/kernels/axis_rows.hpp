// A dense tensor seen as rows that run along one of its axes.
#pragma once

#include <cstdint>

#include "kernels/divisor.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::cuda {

struct AxisRows {
  struct Place {
    std::int64_t outer;
    std::int64_t along;
    std::int64_t inner;
  };

  AxisRows() = default;
  AxisRows(kit::Sizes shape, std::int64_t axis)
      : count(kit::product(shape.first(axis)) * kit::product(shape.subspan(axis + 1))),
        length(shape[axis]),
        stride(kit::product(shape.subspan(axis + 1))) {}

  /// The position of a row's first element.
  TENON_HOST_DEVICE std::int64_t start(std::int64_t row) const {
    const auto [outer, inner] = stride.split(row);
    return position({outer, 0, inner});
  }
  TENON_HOST_DEVICE std::int64_t row(const Place& place) const { return place.outer * stride.size() + place.inner; }

  TENON_HOST_DEVICE Place place(std::int64_t position) const {
    const auto [slice, inner] = stride.split(position);
    const auto [outer, along] = length.split(slice);
    return {outer, along, inner};
  }
  TENON_HOST_DEVICE std::int64_t position(const Place& place) const {
    return (place.outer * length.size() + place.along) * stride.size() + place.inner;
  }

  std::int64_t count = 0;
  /// As a Divisor, it is 1 for an empty axis.
  Divisor length;
  Divisor stride;
};

}  // namespace tenon::cuda
