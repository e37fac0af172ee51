// Finds the range of some floats, then quantizes them to uint8.
#include "int8/dynamic.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::cpu {
namespace {

constexpr std::int64_t floats_per_range = 16384;

/// Widens the range to hold some values. NaN does not count.
void include(Extremes& range, const float* values, std::int64_t count) {
  const Extremes found = row_loops().extremes(values, count);
  range = {std::min(range.lowest, found.lowest), std::max(range.highest, found.highest)};
  for (std::int64_t index = 0; std::isnan(found.lowest) && index < count; ++index) {
    range = {std::min(range.lowest, values[index]), std::max(range.highest, values[index])};
  }
}

Quantization quantization_for(Extremes range) {
  const float scale = range.highest == range.lowest ? 1 : (range.highest - range.lowest) / 255;
  const float multiple = std::nearbyint(-range.lowest / scale);
  return {scale, multiple > 0 ? static_cast<std::int32_t>(std::min(multiple, 255.0F)) : 0};
}

}  // namespace

Source quantize_dynamically(const float* values, std::byte* integers, std::int64_t count) {
  Extremes range{0, 0};
  include(range, values, count);
  const Target target(integers, DType::uint8, quantization_for(range));
  copy_values({values, 0, target, 0, 1, count});
  return target.readable();
}

Source DynamicQuantizer::run(const kit::Call& call, const float* values, std::byte* integers,
                             std::int64_t count) const {
  const kit::Host host = call.host();
  for (int worker = 0; worker < host.thread_count(); ++worker) {
    *ranges_.in(call, worker) = {0, 0};
  }
  host.parallel_ranges(count, floats_per_range, [&](std::int64_t begin, std::int64_t end, int worker) {
    include(*ranges_.in(call, worker), values + begin, end - begin);
  });
  Extremes range{0, 0};
  for (int worker = 0; worker < host.thread_count(); ++worker) {
    const Extremes part = *ranges_.in(call, worker);
    range = {std::min(range.lowest, part.lowest), std::max(range.highest, part.highest)};
  }
  const Target target(integers, DType::uint8, quantization_for(range));
  copy_values(host, values, target, count);
  return target.readable();
}

}  // namespace tenon::cpu
