// Squared distances from rows of samples to a panel of vectors, for this processor.
#pragma once

#include <cstdint>

namespace tenon::cpu {

struct DistancePanel {
  /// A panel holds so many vectors, feature by feature.
  static constexpr std::int64_t width = 32;

  const float* samples;
  std::int64_t sample_count;
  std::int64_t features;
  const float* vectors;
  std::int64_t vector_count;  ///< How many of the panel's are wanted.
  float* distances;
  std::int64_t distance_stride;
};

void measure_distances(const DistancePanel& panel);

}  // namespace tenon::cpu
