// Carries known elements through the operators that only move them, so that later rules can read them.
#include "shape_inference/rules/tensor/carrying.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace tenon::rules {
namespace {

Integers index_at(std::int64_t position, const Shape& shape) {
  Integers index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis].constant();
    position /= shape[axis].constant();
  }
  return index;
}

}  // namespace

std::optional<std::int64_t> carried_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const Dim& size : shape) {
    if (!size.is_constant() || size.constant() > most_carried_elements ||
        count * size.constant() > most_carried_elements) {
      return std::nullopt;
    }
    count *= size.constant();
  }
  return count;
}

std::int64_t position_of(std::span<const std::int64_t> index, const Shape& shape) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    position = (position * shape[axis].constant()) + index[axis];
  }
  return position;
}

void set_moved(Rule& rule, std::size_t output, Shape shape, const std::function<Origin(Integers)>& origin,
               std::size_t sources) {
  const DType dtype = rule.dtype(0);
  bool are_constants = bits_of(dtype) >= 8;
  bool have_contents = true;
  for (std::size_t input = 0; input < sources; ++input) {
    are_constants = are_constants && rule.type(input).constant;
    have_contents = have_contents && rule.type(input).contents;
  }
  const std::optional<std::int64_t> count = carried_count(shape);
  if (!count || (!are_constants && !have_contents)) {
    rule.set_shape(output, std::move(shape));
    return;
  }

  std::vector<Dim> contents;
  std::vector<std::byte> bytes;
  for (std::int64_t position = 0; position < *count; ++position) {
    const auto [input, index] = origin(index_at(position, shape));
    const std::int64_t source = position_of(index, rule.shape(input));
    if (have_contents) {
      contents.push_back((*rule.type(input).contents)[source]);
    } else {
      const std::byte* first = rule.type(input).constant->unaligned_data() + byte_size(dtype, source);
      bytes.insert(bytes.end(), first, first + byte_size(dtype, 1));
    }
  }
  if (have_contents) {
    rule.set_shape(output, std::move(shape));
    rule.set_contents(output, std::move(contents));
  } else {
    rule.set_type(output, ValueType::of(Constant::copy_of(dtype, *constants_of(shape), bytes.data())));
  }
}

void set_view(Rule& rule, Shape shape) {
  rule.set_shape(0, std::move(shape));
  if (const std::optional<std::vector<Dim>>& contents = rule.type(0).contents) {
    rule.set_contents(0, *contents);
  }
}

}  // namespace tenon::rules
