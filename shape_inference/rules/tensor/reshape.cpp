// The rule of Reshape, whose target may copy a size with 0 and leave one to be worked out with -1.
#include <optional>
#include <utility>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

/// The size that an entry other than a literal -1 stands for. Empty if it hangs on whether the entry is 0 or -1.
std::optional<Dim> stated_size(Rule& rule, const Dim& entry, std::size_t axis, bool zero_copies) {
  const std::optional<Shape>& input = rule.type(0).shape;
  if (entry.is_constant() && entry.constant() < 0) {
    invalid("shape may hold no negative size but -1, got {}", entry);
  }
  if (zero_copies && entry == 0 && input) {
    if (axis >= input->size()) {
      invalid("shape has a 0 at position {} to copy a size, but the input has rank {}", axis, input->size());
    }
    return (*input)[axis];
  }
  const bool is_input_size = input && axis < input->size() && entry == (*input)[axis];
  if (is_input_size || rule.assume(at_least(entry, zero_copies ? 1 : 0))) {
    return entry;
  }
  return std::nullopt;
}

/// Sizes that stay in their place cancel before the division, so an empty batch still settles the rest.
Dim inferred_size(Rule& rule, const Shape& output, std::size_t inferred_axis, bool zero_copies) {
  Shape left_over = rule.shape(0);
  Dim divisor = 1;
  for (std::size_t axis = 0; axis < output.size(); ++axis) {
    if (axis == inferred_axis) {
      continue;
    }
    if (!zero_copies) {
      rule.require(at_least(output[axis], 1), "with allowzero set, shape cannot hold both 0 and -1");
    }
    if (axis < left_over.size() && left_over[axis] == output[axis]) {
      left_over[axis] = 1;
    } else {
      divisor = divisor * output[axis];
    }
  }
  const Dim count = product(left_over);
  Shape others = output;
  others[inferred_axis] = 1;
  rule.require(equal(modulo(count, divisor), 0), "the input has {} elements, which do not divide into parts of {}",
               {product(rule.shape(0)), product(others)});
  return floor_divide(count, divisor);
}

}  // namespace

void reshape(Rule& rule) {
  const List target(rule, 1, "shape");
  if (!target.is_known()) {
    const bool is_flat = target.size() == 1 && rule.has_shape(0);
    leave_open(rule, is_flat ? Shape{product(rule.shape(0))} : unknown_shape(rule, target.size()));
  }

  const bool zero_copies = !rule.attributes().flag("allowzero");
  Shape output(target.size());
  std::optional<std::size_t> inferred_axis;
  bool is_settled = rule.has_shape(0);
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis] == -1) {
      if (inferred_axis) {
        invalid("shape may hold only one -1, got one at positions {} and {}", *inferred_axis, axis);
      }
      inferred_axis = axis;
    } else if (const std::optional<Dim> size = stated_size(rule, target[axis], axis, zero_copies)) {
      output[axis] = *size;
    } else {
      output[axis] = rule.unknown();
      is_settled = false;
    }
  }

  if (inferred_axis) {
    output[*inferred_axis] = is_settled ? inferred_size(rule, output, *inferred_axis, zero_copies) : rule.unknown();
  } else if (is_settled) {
    const Dim count = product(rule.shape(0));
    const Dim wanted = product(output);
    rule.require(equal(count, wanted), "the input has {} elements, but the new shape has {}", {count, wanted});
  }
  if (!is_settled) {
    leave_open(rule, std::move(output));
  }
  set_view(rule, std::move(output));
}

}  // namespace tenon::rules
