// Values between the elements of an image, as weighted sums of the elements around them.
#include "nn/interpolation.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::reference::nn {
namespace {

template <typename Weight>
Neighbours neighbours_within(std::int64_t radius, double point, const Weight& weight) {
  Neighbours neighbours;
  if (std::abs(point) < 0x1p60) {
    const auto before = static_cast<std::int64_t>(std::floor(point));
    for (std::int64_t offset = before + 1 - radius; offset <= before + radius; ++offset) {
      neighbours.push_back({offset, weight(point - static_cast<double>(offset))});
    }
  }
  return neighbours;
}

}  // namespace

double linear_weight(double distance) { return std::max(1 - std::abs(distance), 0.0); }

double cubic_weight(double distance, double coefficient) {
  const double length = std::abs(distance);
  if (length <= 1) {
    return ((((coefficient + 2) * length) - (coefficient + 3)) * length * length) + 1;
  }
  return length < 2 ? coefficient * (length - 1) * (length - 2) * (length - 2) : 0;
}

Neighbours linear_neighbours(double point) { return neighbours_within(1, point, linear_weight); }

Neighbours cubic_neighbours(double point, double coefficient) {
  return neighbours_within(2, point, [coefficient](double distance) { return cubic_weight(distance, coefficient); });
}

Neighbours inside(Neighbours neighbours, std::int64_t size) {
  std::erase_if(neighbours, [size](const Neighbour& one) { return one.offset < 0 || one.offset >= size; });
  return neighbours;
}

Neighbours extend(const Neighbours& outer, const Neighbours& inner, std::int64_t size) {
  Neighbours neighbours;
  neighbours.reserve(outer.size() * inner.size());
  for (const Neighbour& row : outer) {
    for (const Neighbour& column : inner) {
      neighbours.push_back({(row.offset * size) + column.offset, row.weight * column.weight});
    }
  }
  return neighbours;
}

double interpolate(const std::vector<double>& values, std::int64_t first, const Neighbours& neighbours,
                   std::int64_t stride) {
  double sum = 0;
  for (const Neighbour& neighbour : neighbours) {
    // An infinity next to the point must not spoil it.
    if (neighbour.weight != 0) {
      sum += neighbour.weight * values[first + (neighbour.offset * stride)];
    }
  }
  return sum;
}

}  // namespace tenon::reference::nn
