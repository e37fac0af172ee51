// DynamicQuantizeLinear: finds the range of a tensor, then quantizes it to uint8.
#include <algorithm>
#include <cmath>

#include "base/scratch.hpp"
#include "ops/quantized/kernels.hpp"
#include "simd/loops.hpp"
#include "simd/row_loops.hpp"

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

void quantize(const kit::Call& call, const ScratchArray<Extremes>& ranges) {
  const kit::Host host = call.host();
  const float* const values = call.input(0).data<float>();
  const std::int64_t count = call.input(0).count();
  for (int worker = 0; worker < host.thread_count(); ++worker) {
    *ranges.in(call, worker) = {0, 0};
  }
  host.parallel_ranges(count, floats_per_range, [&](std::int64_t begin, std::int64_t end, int worker) {
    include(*ranges.in(call, worker), values + begin, end - begin);
  });
  float lowest = 0;
  float highest = 0;
  for (int worker = 0; worker < host.thread_count(); ++worker) {
    lowest = std::min(lowest, ranges.in(call, worker)->lowest);
    highest = std::max(highest, ranges.in(call, worker)->highest);
  }

  const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
  const float multiple = std::nearbyint(-lowest / scale);
  const float zero_point = multiple > 0 ? std::min(multiple, 255.0F) : 0;
  const Loop loop = quantize_loop(DType::uint8);
  host.parallel_ranges(count, floats_per_range, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    loop({{values + begin}, call.output(0).data() + begin, end - begin, scale, zero_point});
  });
  *call.output(1).data<float>() = scale;
  *call.output(2).data<std::uint8_t>() = static_cast<std::uint8_t>(zero_point);
}

}  // namespace

void add_dynamic_quantize_kernel(kit::Registry& registry) {
  const auto supports = [](kit::Node node) {
    return node.output(0) && node.output(1) && node.output(2) ? kit::Refusal() : "needs all three outputs";
  };
  const auto prepare = [](const kit::Preparation& node) {
    ScratchPlan scratch;
    const auto ranges = scratch.add<Extremes>(1, node.host().thread_count());
    scratch.request(node);
    return kit::prepared([ranges](const kit::Call& call) { quantize(call, ranges); });
  };
  registry.kernel({"", "DynamicQuantizeLinear", 2}, {.supports = supports, .prepare = prepare});
}

}  // namespace tenon::cpu
