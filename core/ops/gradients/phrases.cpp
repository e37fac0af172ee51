#include "core/ops/gradients/phrases.hpp"

#include <algorithm>

#include "core/ops/nn/phrases.hpp"

namespace tenon::derivatives {
namespace {

/// For axes on which only a call can tell whether the operand has size 1. Each is split into [copies, size].
Term sum_possible_copies(const Term& gradient, const Term& operand, const Integers& axes) {
  std::vector<Term> sizes;
  Integers copy_axes;
  for (std::int64_t axis = 0; axis < rank_of(gradient); ++axis) {
    const Term size = sizes_of(gradient, axis, axis + 1);
    if (std::ranges::find(axes, axis) == axes.end()) {
      sizes.push_back(size);
      continue;
    }
    const Term own = sizes_of(operand, axis, axis + 1);
    copy_axes.push_back(std::ssize(sizes));
    sizes.push_back(size / own.then("Max", {own.number(1)}));
    sizes.push_back(own);
  }
  return summed(reshaped(gradient, joined(sizes)), copy_axes, false);
}

}  // namespace

std::optional<Integers> numbers_in(const Term& value) {
  const ValueType type = value.builder().type(value.id());
  return type.contents ? constants_of(*type.contents) : std::nullopt;
}

Term sizes_of(const Term& value) { return value.then("Shape"); }

Term sizes_of(const Term& value, std::int64_t first, std::int64_t end) {
  return value.then("Shape", {}, {{"start", first}, {"end", end}});
}

Term joined(const std::vector<Term>& lists) {
  return lists.front().then("Concat", {lists.begin() + 1, lists.end()}, {{"axis", 0}});
}

Term reshaped(const Term& value, const Term& sizes) { return value.then("Reshape", {sizes}, {{"allowzero", 1}}); }

Term shaped_like(const Term& value, const Term& other) {
  const std::optional<Shape> shape = value.builder().type(value.id()).shape;
  return shape && shape == other.builder().type(other.id()).shape ? value : reshaped(value, sizes_of(other));
}

Term flattened(const Term& value) { return reshaped(value, unsqueezed(value.then("Size"), {0})); }

Term as_scalar(const Term& value) { return rank_of(value) == 0 ? value : reshaped(value, value.integers({})); }

Term unsqueezed(const Term& value, const Integers& axes) {
  return {value.builder(), nn::unsqueeze(value.builder(), value.id(), axes)};
}

Term with_axes_moved(const Term& value, std::int64_t from, std::int64_t to, std::int64_t count) {
  if (from == to || count == 0) {
    return value;
  }
  const Integers moved = nn::axes_between(from, from + count);
  Integers order = nn::axes_between(0, rank_of(value));
  order.erase(order.begin() + from, order.begin() + from + count);
  order.insert(order.begin() + to, moved.begin(), moved.end());
  return value.then("Transpose", {}, {{"perm", order}});
}

Term summed(const Term& value, const Integers& axes, bool keeps_axes) {
  return axes.empty() ? value : value.then("ReduceSum", {value.integers(axes)}, {{"keepdims", keeps_axes ? 1 : 0}});
}

Term filled(const Term& sizes, DType dtype, double number) {
  // More backends have Expand than ConstantOfShape.
  return Term(sizes.builder(), sizes.builder().scalar(number, dtype)).then("Expand", {sizes});
}

Term unbroadcast(const Term& gradient, const Term& operand) { return unbroadcast_leading(gradient, operand, 0); }

Term unbroadcast_leading(const Term& gradient, const Term& operand, std::int64_t kept) {
  const Shape own = operand.builder().shape(operand.id());
  const Term aligned = summed(gradient, nn::axes_between(0, rank_of(gradient) - std::ssize(own)), false);
  const Shape common = aligned.builder().shape(aligned.id());
  Integers stretched;
  Integers undecided;
  for (std::int64_t axis = 0; axis < std::ssize(own) - kept; ++axis) {
    if (proves(equal(own[axis], common[axis]))) {
      continue;
    }
    const Truth is_one = equal(own[axis], 1).decide();
    if (is_one != Truth::no) {
      (is_one == Truth::yes ? stretched : undecided).push_back(axis);
    }
  }
  const Term reduced = summed(aligned, stretched, true);
  return undecided.empty() ? reduced : sum_possible_copies(reduced, operand, undecided);
}

Term added_at(const Term& target, const Term& places, const Term& values) {
  const Term end = unsqueezed(target.then("Size"), {0}) + 1;
  const Term sums = filled(end, values.dtype(), 0)
                        .then("ScatterElements", {flattened(places), flattened(values)}, {{"reduction", "add"}});
  return shaped_like(sums.then("Slice", {end.integers({1}), end}), target);
}

}  // namespace tenon::derivatives
