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
  for (std::size_t output = 0; output < list.size(); ++output) {
    parts.push_back(list.is_known() ? list[output] : rule.unknown(total));
    rule.require_at_least("each size in split", parts.back(), 0);
  }
  if (list.is_known()) {
    const Dim listed = sum(parts);
    rule.require(equal(listed, total), "the sizes in split add up to {}, but the axis has size {}", {listed, total});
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

bool may_be_placeholder(const Dim& size) { return size.symbol() != nullptr && size.symbol()->may_be_placeholder; }

/// The size that the inputs share on an axis other than the concatenated one. The scan output of a Loop that ran
/// no iterations may have 0 there instead, since nothing gave it a size.
Dim shared_size(Rule& rule, const std::vector<const Shape*>& shapes, std::size_t axis, std::size_t other) {
  std::optional<Dim> settled;
  Dim largest_placeholder = 0;
  for (const Shape* shape : shapes) {
    const Dim& size = (*shape)[other];
    if (may_be_placeholder(size)) {
      largest_placeholder = max(largest_placeholder, size);
    } else if (settled != size) {
      settled = settled ? rule.require_equal(fmt::format("sizes on axis {}", other), *settled, size) : size;
    }
  }
  Dim shared = settled.value_or(largest_placeholder);
  for (const Shape* shape : shapes) {
    if (const Dim& size = (*shape)[other]; size != shared && may_be_placeholder(size)) {
      rule.require(either(equal(size, shared), equal(size + (*shape)[axis], 0)),
                   "sizes on axis {} must match, got {} and {}", {static_cast<std::int64_t>(other), size, shared});
      rule.resolve("has_placeholders", 1);
    }
  }
  return shared;
}

}  // namespace

void concat(Rule& rule) {
  std::size_t first = 0;
  while (first + 1 < rule.input_count() && !rule.has_shape(first)) {
    ++first;
  }
  Shape output = rule.shape(first);
  const std::size_t axis = resolve_axis(rule, rule.rank(first));
  std::vector<const Shape*> shapes;
  std::vector<Dim> lengths;
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    if (rule.has_shape(input)) {
      shapes.push_back(&rule.require_rank("every input", input, rule.rank(first)));
      lengths.push_back(rule.shape(input)[axis]);
    }
  }
  for (std::size_t other = 0; other < output.size(); ++other) {
    output[other] = other == axis ? sum(lengths) : shared_size(rule, shapes, axis, other);
  }
  if (shapes.size() < rule.input_count()) {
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
