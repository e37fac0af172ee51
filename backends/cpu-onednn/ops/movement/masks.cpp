// The operators from which models build masks and positions: Range, ConstantOfShape, Trilu and NonZero.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "ops/movement/kernels.hpp"
#include "ops/movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t filled_bytes_per_thread = std::int64_t{128} << 10;

/// `Wide` is the type to compute in: float64, or an integer that wraps.
template <typename Number, typename Wide>
void fill_range(const kit::Call& call) {
  const auto start = static_cast<Wide>(*call.input(0).data<const Number>());
  const auto delta = static_cast<Wide>(*call.input(2).data<const Number>());
  const std::span<Number> output = call.output().elements<Number>();
  for (std::int64_t step = 0; step < std::ssize(output); ++step) {
    output[step] = static_cast<Number>(start + static_cast<Wide>(step) * delta);
  }
}

using RunKernel = void (*)(const kit::Call&);

RunKernel range_loop(DType dtype) {
  switch (dtype) {
    case DType::float32: return fill_range<float, double>;
    case DType::float64: return fill_range<double, double>;
    case DType::int32: return fill_range<std::int32_t, std::uint32_t>;
    case DType::int64: return fill_range<std::int64_t, std::uint64_t>;
    default: return nullptr;
  }
}

template <typename Word>
void fill_constant(const kit::Call& call) {
  Word value = 0;
  std::memcpy(&value, call.node().tensor("value").data(), sizeof value);
  Word* const output = call.output().data<Word>();
  call.host().parallel_ranges(
      call.output().count(), filled_bytes_per_thread / sizeof(Word),
      [&](std::int64_t begin, std::int64_t end, int) { std::fill(output + begin, output + end, value); });
}

RunKernel constant_loop(DType dtype) {
  switch (dtype == DType::complex64 ? 0 : bits_of(dtype)) {
    case 8: return fill_constant<std::uint8_t>;
    case 16: return fill_constant<std::uint16_t>;
    case 32: return fill_constant<std::uint32_t>;
    case 64: return fill_constant<std::uint64_t>;
    default: return nullptr;
  }
}

void keep_triangle(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const std::int64_t rows = input.size(-2);
  const std::int64_t columns = input.size(-1);
  const std::int64_t width = bits_of(input.dtype()) / 8;
  const bool is_upper = call.node().flag("upper");
  const std::int64_t diagonal = std::clamp(call.input(1) ? *call.input(1).data<std::int64_t>() : 0, -rows, columns);
  const auto run_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t edge = std::clamp<std::int64_t>(row % rows + diagonal + (is_upper ? 0 : 1), 0, columns);
      const std::int64_t first = is_upper ? edge : 0;
      const std::int64_t last = is_upper ? columns : edge;
      std::byte* const target = call.output().data() + row * columns * width;
      std::memset(target, 0, first * width);
      std::memcpy(target + first * width, input.data() + (row * columns + first) * width, (last - first) * width);
      std::memset(target + last * width, 0, (columns - last) * width);
    }
  };
  call.host().parallel_ranges(input.count() / columns, filled_bytes_per_thread / (columns * width), run_rows);
}

template <typename Number>
void find_nonzero(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const std::span<const Number> values = input.elements<const Number>();
  const std::int64_t count = std::ranges::count_if(values, [](Number value) { return value != 0; });
  auto* const output = call.size_output(0, std::array{input.rank(), count}).template data<std::int64_t>();
  if (input.rank() == 0) {
    return;
  }
  const std::int64_t width = input.size(-1);
  std::int64_t* const columns = output + (input.rank() - 1) * count;
  for (std::int64_t row = 0, found = 0; found < count; ++row) {
    const std::int64_t first = found;
    // Each column is written, and kept only if it counts, so there is no jump to predict.
    for (std::int64_t column = 0; column < width && found < count; ++column) {
      columns[found] = column;
      found += values[row * width + column] != 0 ? 1 : 0;
    }
    for (std::int64_t axis = input.rank() - 1, rest = row; found > first && axis-- > 0; rest /= input.size(axis)) {
      std::fill(output + axis * count + first, output + axis * count + found, rest % input.size(axis));
    }
  }
}

RunKernel nonzero_loop(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::int8:
    case DType::uint8: return find_nonzero<std::uint8_t>;
    case DType::int32: return find_nonzero<std::int32_t>;
    case DType::int64: return find_nonzero<std::int64_t>;
    case DType::float32: return find_nonzero<float>;
    default: return nullptr;
  }
}

/// For a kernel that has a loop for each of some types, which are those of its output or else of its input.
kit::KernelSteps typed_steps(RunKernel (*loop_for)(DType), bool goes_by_output) {
  const auto type_of = [goes_by_output](kit::Node node) {
    return (goes_by_output ? node.output() : node.input(0)).dtype();
  };
  return {.supports =
              [=](kit::Node node) {
                return loop_for(type_of(node)) != nullptr ? kit::Refusal()
                                                          : kit::message("has no loop for ", type_of(node));
              },
          .prepare = [=](const kit::Preparation& node) { return kit::prepared(loop_for(type_of(node))); }};
}

}  // namespace

void add_mask_kernels(kit::Registry& registry) {
  registry.kernel("Range", typed_steps(range_loop, true));
  registry.kernel("ConstantOfShape", typed_steps(constant_loop, true));
  registry.kernel("NonZero", typed_steps(nonzero_loop, false));
  registry.kernel("Trilu", {.supports = refuse_unless_movable, .run = keep_triangle});
}

}  // namespace tenon::cpu
