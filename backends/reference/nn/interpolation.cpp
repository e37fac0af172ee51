// Values between the elements of an image, as weighted sums of the elements around them.
#include "nn/interpolation.hpp"

#include <algorithm>

#include "tenon/kit/interpolation.hpp"

namespace tenon::reference::nn {

Neighbours linear_neighbours(double point) {
  Neighbours neighbours;
  kit::Filter().for_each_tap(point, collect(neighbours));
  return neighbours;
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
