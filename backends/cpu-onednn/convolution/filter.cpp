// Reads stored weights as scaled floats.
#include "convolution/filter.hpp"

#include <cstring>

#include "tenon/kit/half.hpp"

namespace tenon::cpu::convolution {
namespace {

template <typename Element>
void read_elements(const std::byte* source, std::size_t step, float factor, std::span<float> row) {
  for (std::size_t index = 0; index < row.size(); ++index) {
    Element stored;
    std::memcpy(&stored, source + index * step * sizeof stored, sizeof stored);
    row[index] = static_cast<float>(stored) * factor;
  }
}

void read(const StoredWeights& weights, std::int64_t first, std::int64_t step, std::int64_t channel,
          std::span<float> row) {
  const std::byte* source = weights.data + byte_size(weights.dtype, first);
  const float factor = weights.scale.empty() ? 1.0F : weights.scale[channel];
  if (weights.dtype == DType::float16) {
    read_elements<kit::Float16>(source, step, factor, row);
  } else if (step == 1) {
    read_elements<float>(source, 1, factor, row);  // The compiler vectorises this one.
  } else {
    read_elements<float>(source, step, factor, row);
  }
}

}  // namespace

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
