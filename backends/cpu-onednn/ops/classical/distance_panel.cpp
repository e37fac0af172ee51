// Tiled as a matmul is, with a subtraction before each multiplication.
#include "ops/classical/distance_panel.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/classical/distance_panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_parts-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace parts;

/// Some samples against two vector registers' worth of the panel.
template <std::int64_t Rows>
HWY_INLINE void measure_tile(const DistancePanel& panel, std::int64_t first_row, std::int64_t column) {
  const std::int64_t features = panel.features;
  const float* const samples = panel.samples + first_row * features;
  const float* vectors = panel.vectors + column;
  std::array<Vector, 2 * Rows> sums;
  for (Vector& sum : sums) {
    sum = hn::Zero(tag);
  }
  for (std::int64_t feature = 0; feature < features; ++feature, vectors += DistancePanel::width) {
#pragma GCC unroll 8
    for (std::int64_t cell = 0; cell < 2 * Rows; ++cell) {
      const Vector value = hn::Set(tag, samples[cell / 2 * features + feature]);
      const Vector difference = hn::Sub(value, hn::LoadU(tag, vectors + cell % 2 * lanes));
      sums[cell] = hn::MulAdd(difference, difference, sums[cell]);
    }
  }
#pragma GCC unroll 8
  for (std::int64_t cell = 0; cell < 2 * Rows; ++cell) {
    const std::int64_t first = column + cell % 2 * lanes;
    float* const row = panel.distances + (first_row + cell / 2) * panel.distance_stride;
    if (first + lanes <= panel.vector_count) {
      hn::StoreU(sums[cell], tag, row + first);
    } else if (first < panel.vector_count) {
      hn::StoreN(sums[cell], tag, row + first, static_cast<std::size_t>(panel.vector_count - first));
    }
  }
}

HWY_FLATTEN void measure_panel(const DistancePanel& panel) {
  constexpr std::int64_t tile_rows = 4;
  for (std::int64_t column = 0; column < panel.vector_count; column += 2 * lanes) {
    std::int64_t row = 0;
    for (; row + tile_rows <= panel.sample_count; row += tile_rows) {
      measure_tile<tile_rows>(panel, row, column);
    }
    for (; row < panel.sample_count; ++row) {
      measure_tile<1>(panel, row, column);
    }
  }
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(measure_panel);

void measure_distances(const DistancePanel& panel) { HWY_DYNAMIC_DISPATCH(measure_panel)(panel); }

}  // namespace tenon::cpu
#endif
