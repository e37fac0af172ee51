// Rules of Concat and Split.
#include <utility>
#include <vector>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

std::vector<Dim> listed_parts(Rule& rule, const List& list, const Dim& total) {
  list.require_size(rule.output_count(), "one per output");
  std::vector<Dim> parts;
  Dim sum = 0;
  for (std::size_t output = 0; output < list.size(); ++output) {
    parts.push_back(list.is_known() ? list[output] : rule.unknown(total));
    rule.require_at_least("each size in split", parts.back(), 0);
    sum = sum + parts.back();
  }
  if (list.is_known()) {
    rule.require(equal(sum, total), "the sizes in split add up to {}, but the axis has size {}", {sum, total});
  }
  return parts;
}

/// Only `num_outputs` lets the last part be smaller.
std::vector<Dim> equal_parts(Rule& rule, const Dim& total) {
  const auto count = static_cast<std::int64_t>(rule.output_count());
  if (!rule.attributes().has("num_outputs")) {
    rule.require(equal(modulo(total, count), 0), "size {} does not split into {} equal parts", {total, count});
    std::vector<Dim> parts(rule.output_count(), floor_divide(total, count));
    return parts;
  }
  if (const std::int64_t stated = rule.attributes().integer("num_outputs"); stated != count) {
    invalid("num_outputs is {}, but the node has {} outputs", stated, count);
  }
  const Dim part = ceil_divide(total, count);
  std::vector<Dim> parts(rule.output_count(), part);
  parts.back() = total - (part * (count - 1));
  rule.require(at_least(parts.back(), 0), "size {} is too small for {} parts of {} and a last one",
               {total, count - 1, part});
  return parts;
}

}  // namespace

void concat(Rule& rule) {
  std::size_t first = 0;
  while (first + 1 < rule.input_count() && !rule.has_shape(first)) {
    ++first;
  }
  Shape output = rule.shape(first);
  const std::size_t axis = resolve_axis(rule, rule.rank(first));
  output[axis] = 0;
  bool is_settled = true;
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    if (!rule.has_shape(input)) {
      is_settled = false;
      continue;
    }
    const Shape& shape = rule.require_rank("every input", input, rule.rank(first));
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other == axis) {
        output[axis] = output[axis] + shape[axis];
      } else if (output[other] != shape[other]) {
        output[other] = rule.require_equal(fmt::format("sizes on axis {}", other), output[other], shape[other]);
      }
    }
  }
  if (!is_settled) {
    output[axis] = rule.unknown();
    leave_open(rule, std::move(output));
  }
  const auto origin = [&](Integers index) {
    std::size_t input = 0;
    while (index[axis] >= rule.shape(input)[axis].constant()) {
      index[axis] -= rule.shape(input++)[axis].constant();
    }
    return Origin{input, std::move(index)};
  };
  set_moved(rule, 0, std::move(output), origin, rule.input_count());
}

void split(Rule& rule) {
  const Shape& input = rule.shape(0);
  const std::size_t axis = resolve_axis(rule, rule.rank(0));
  const std::optional<List> list = rule.has_input(1) ? std::optional(List(rule, 1, "split")) : std::nullopt;
  const bool is_listed = list && list->size() > 0;
  if (is_listed && rule.attributes().has("num_outputs")) {
    invalid("the input split and the attribute num_outputs cannot both be given");
  }
  const std::vector<Dim> parts = is_listed ? listed_parts(rule, *list, input[axis]) : equal_parts(rule, input[axis]);

  const bool are_numbers = constants_of(parts).has_value();
  std::int64_t start = 0;
  for (std::size_t output = 0; output < parts.size(); ++output) {
    Shape shape = input;
    shape[axis] = parts[output];
    if (!are_numbers) {
      rule.set_shape(output, std::move(shape));
      continue;
    }
    set_moved(rule, output, std::move(shape), [&](Integers index) {
      index[axis] += start;
      return Origin{0, std::move(index)};
    });
    start += parts[output].constant();
  }
}

}  // namespace tenon::rules
