#include "cli/plugin_check/trial.hpp"

#include <algorithm>
#include <numeric>

#include "core/memory/storage.hpp"

namespace tenon::cli {

ConstantPtr random_elements(DType dtype, const Integers& shape, Random& random, const Distribution& distribution) {
  const auto count = static_cast<std::size_t>(checked_count(shape));
  if (dtype == DType::string) {
    static constexpr std::array<tenon_string, 3> words{{{"", 0}, {"7", 1}, {"two words", 9}}};
    std::vector<tenon_string> elements(count);
    std::ranges::generate(elements, [&] { return words[random() % words.size()]; });
    return Constant::copy_of(dtype, shape, elements.data());
  }
  if (bits_of(dtype) < 8 || (is_float(dtype) && bits_of(dtype) == 8) || dtype == DType::complex64 ||
      dtype == DType::complex128) {
    // With these bits clear, every such type holds a small finite number.
    std::vector<unsigned char> bytes(byte_size(dtype, static_cast<std::int64_t>(count)));
    std::ranges::generate(bytes, [&] { return random() & 0x33U; });
    return Constant::copy_of(dtype, shape, bytes.data());
  }
  const int low = distribution.lowest_integer;
  std::vector<double> elements(count);
  std::ranges::generate(elements, [&] {
    const auto draw = static_cast<int>(random() % (1U << 30U));
    if (is_float(dtype)) {
      return (draw % 65 - 32) / 16.0 * distribution.scale + distribution.offset;
    }
    return static_cast<double>(dtype == DType::boolean ? draw % 2
                                                       : low + draw % (distribution.highest_integer - low + 1));
  });
  if (distribution.marks_row_ends && is_float(dtype) && !shape.empty()) {
    double mark = 2.5;
    for (std::size_t end = count; end > 0; end -= shape.back(), mark = -mark) {
      elements[end - 1] = mark * distribution.scale + distribution.offset;
    }
  }
  return Constant::from_doubles(dtype, shape, elements);
}

std::span<const std::int64_t> swept_sizes() {
  constexpr std::int64_t largest_remainder = 33;
  static const Integers sizes = [] {
    Integers all(2 * largest_remainder + 1);
    std::iota(all.begin(), all.begin() + largest_remainder, 1);
    std::iota(all.begin() + largest_remainder, all.end(), first_size_after_a_block);
    return all;
  }();
  return sizes;
}

Tensor as_tensor(const ConstantPtr& elements) { return TensorAccess::of(elements).clone(); }

ValueId add_input(Graph& graph, DType dtype, std::vector<DeclaredSize> shape) {
  const ValueId value = graph.add_value(fmt::format("input{}", graph.inputs.size()));
  graph.values[value].declared = std::make_shared<DeclaredType>(DeclaredType{dtype, std::move(shape)});
  graph.inputs.push_back(value);
  return value;
}

}  // namespace tenon::cli
