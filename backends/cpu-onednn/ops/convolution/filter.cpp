// Reads stored weights as scaled floats.
#include "ops/convolution/filter.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "tenon/kit/half.hpp"

namespace tenon::cpu::convolution {
namespace {

template <typename Element>
void read_elements(const std::byte* source, std::size_t step, float zero_point, float factor, std::span<float> row) {
  const auto weight_at = [&](std::size_t index) {
    Element stored;
    std::memcpy(&stored, source + index * sizeof stored, sizeof stored);
    return (static_cast<float>(stored) - zero_point) * factor;
  };
  // The compiler vectorises the first loop.
  for (std::size_t index = 0; step == 1 && index < row.size(); ++index) {
    row[index] = weight_at(index);
  }
  for (std::size_t index = 0; step != 1 && index < row.size(); ++index) {
    row[index] = weight_at(index * step);
  }
}

void read(const StoredWeights& weights, std::int64_t first, std::int64_t step, std::int64_t channel,
          std::span<float> row) {
  const std::byte* source = weights.data + byte_size(weights.dtype, first);
  const float zero_point = weights.zero_points.empty() ? 0.0F : weights.zero_points[channel];
  const float factor = weights.scale.empty() ? 1.0F : weights.scale[channel];
  switch (weights.dtype) {
    case DType::float16: return read_elements<kit::Float16>(source, step, zero_point, factor, row);
    case DType::bfloat16: return read_elements<kit::BFloat16>(source, step, zero_point, factor, row);
    case DType::int8: return read_elements<std::int8_t>(source, step, zero_point, factor, row);
    case DType::uint8: return read_elements<std::uint8_t>(source, step, zero_point, factor, row);
    default: return read_elements<float>(source, step, zero_point, factor, row);
  }
}

}  // namespace

void read_rows(const Filter& filter, std::int64_t first, std::int64_t count, std::int64_t length,
               std::span<float> rows) {
  for (std::int64_t row = 0; row < count; ++row) {
    filter(first + row, rows.subspan(row * length, length));
  }
  std::ranges::fill(rows.subspan(count * length), 0.0F);
}

bool is_finite(std::span<const float> weights) {
  // The compiler vectorises this loop, and would not one that stops early.
  int finite = 1;
  for (const float weight : weights) {
    finite &= static_cast<int>(std::abs(weight) <= std::numeric_limits<float>::max());
  }
  return finite != 0;
}

Filter plain_filter(const StoredWeights& weights) {
  return
      [weights](std::int64_t output, std::span<float> row) { read(weights, output * std::ssize(row), 1, output, row); };
}

Filter transposed_filter(const StoredWeights& weights, kit::Sizes shape, std::int64_t groups) {
  const std::int64_t inputs = shape[0] / groups;
  const std::int64_t outputs = shape[1];
  const std::int64_t taps = kit::product(shape.subspan(2));
  return [=](std::int64_t column, std::span<float> row) {
    const std::int64_t output = column % outputs;
    const std::int64_t tap = column / outputs % taps;
    const std::int64_t group = column / outputs / taps;
    read(weights, (group * inputs * outputs + output) * taps + tap, outputs * taps, group * outputs + output, row);
  };
}

}  // namespace tenon::cpu::convolution
