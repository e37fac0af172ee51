// Values between the elements of an image, as weighted sums of the elements around them.
#pragma once

#include <cstdint>
#include <vector>

namespace tenon::reference::nn {

struct Neighbour {
  std::int64_t offset;
  double weight;
};
using Neighbours = std::vector<Neighbour>;

/// A visitor of taps that lists them.
inline auto collect(Neighbours& neighbours) {
  return [&neighbours](std::int64_t offset, double weight) { neighbours.push_back({offset, weight}); };
}

/// The two elements around a point of one axis, which may lie outside the image.
Neighbours linear_neighbours(double point);

/// Leaves out the neighbours that are not in [0, size).
Neighbours inside(Neighbours neighbours, std::int64_t size);
/// The neighbours in an image with one more axis, of this size, after those that `outer` spans.
Neighbours extend(const Neighbours& outer, const Neighbours& inner, std::int64_t size);

/// The image starts at position `first`, and has an element every `stride` positions.
double interpolate(const std::vector<double>& values, std::int64_t first, const Neighbours& neighbours,
                   std::int64_t stride = 1);

}  // namespace tenon::reference::nn
