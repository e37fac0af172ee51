// The loops under every element-wise kernel.
#include "math/elementwise.hpp"

#include <algorithm>
#include <span>

#include "tenon/kit/broadcast.hpp"

namespace tenon::reference::math {
namespace {

constexpr std::int64_t chunk_size = 8192;

}  // namespace

void for_each_chunk(const kit::Call& call, const std::function<void(Chunk)>& task) {
  const std::int64_t count = call.output().count();
  call.host().parallel_for((count + chunk_size - 1) / chunk_size, [&](std::int64_t index, int /*worker*/) {
    task({index * chunk_size, std::min(chunk_size, count - (index * chunk_size))});
  });
}

template <Wide T>
std::vector<T> read_broadcast(Elements operand, kit::Sizes shape, kit::Sizes result, Chunk chunk) {
  std::vector<T> values(chunk.count);
  const kit::Broadcast<1> walk(result, {shape});
  const auto read_run = [&](std::int64_t position, const auto& offsets, std::int64_t length) {
    const std::span<T> run = std::span(values).subspan(position - chunk.first, length);
    if (walk.step(0) == 0) {
      std::fill(run.begin(), run.end(), read_one<T>(operand, offsets[0]));
    } else {
      read<T>(operand, offsets[0], run);
    }
  };
  walk.for_each_run(chunk.first, chunk.first + chunk.count, read_run);
  return values;
}

template <Wide T>
void map_elements(const kit::Call& call, const std::function<T(T)>& formula) {
  for_each_chunk(call, [&](Chunk chunk) {
    std::vector<T> values = read_range<T>(call.input(0), chunk.first, chunk.count);
    for (T& value : values) {
      value = formula(value);
    }
    write<T>(call.output(), chunk.first, values);
  });
}

template <Wide T>
void fold_inputs(const kit::Call& call, T (*formula)(T, T)) {
  for_each_chunk(call, [&](Chunk chunk) {
    std::vector<T> values = read_broadcast<T>(call, 0, chunk);
    for (std::size_t input = 1; input < call.input_count(); ++input) {
      const std::vector<T> next = read_broadcast<T>(call, input, chunk);
      std::transform(values.begin(), values.end(), next.begin(), values.begin(), formula);
    }
    write<T>(call.output(), chunk.first, values);
  });
}

template Doubles read_broadcast(Elements, kit::Sizes, kit::Sizes, Chunk);
template Integers read_broadcast(Elements, kit::Sizes, kit::Sizes, Chunk);
template std::vector<std::uint64_t> read_broadcast(Elements, kit::Sizes, kit::Sizes, Chunk);
template void map_elements(const kit::Call&, const std::function<double(double)>&);
template void map_elements(const kit::Call&, const std::function<std::int64_t(std::int64_t)>&);
template void map_elements(const kit::Call&, const std::function<std::uint64_t(std::uint64_t)>&);
template void fold_inputs(const kit::Call&, double (*)(double, double));
template void fold_inputs(const kit::Call&, std::int64_t (*)(std::int64_t, std::int64_t));
template void fold_inputs(const kit::Call&, std::uint64_t (*)(std::uint64_t, std::uint64_t));

}  // namespace tenon::reference::math
