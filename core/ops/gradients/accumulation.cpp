#include "core/ops/gradients/accumulation.hpp"

#include <algorithm>

namespace tenon::derivatives {
namespace {

/// Sums over axes that may or may not have been broadcast, since only the concrete sizes tell whether the operand has
/// size 1 there. Each is reshaped to [copies, the operand's size], and summed over the copies.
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

Term unbroadcast(const Term& gradient, const Term& operand) { return unbroadcast_leading(gradient, operand, 0); }

Term unbroadcast_leading(const Term& gradient, const Term& operand, std::int64_t kept) {
  const Shape own = operand.builder().shape(operand.id());
  const Term aligned = summed(gradient, axes_between(0, rank_of(gradient) - std::ssize(own)), false);
  const Shape common = aligned.builder().shape(aligned.id());
  Integers broadcast_axes;
  Integers undecided;
  for (std::int64_t axis = 0; axis < std::ssize(own) - kept; ++axis) {
    if (proves(equal(own[axis], common[axis]))) {
      continue;
    }
    const Truth is_one = equal(own[axis], 1).decide();
    if (is_one != Truth::no) {
      (is_one == Truth::yes ? broadcast_axes : undecided).push_back(axis);
    }
  }
  const Term reduced = summed(aligned, broadcast_axes, true);
  return undecided.empty() ? reduced : sum_possible_copies(reduced, operand, undecided);
}

Term added_at(const Term& target, const Term& places, const Term& values) {
  const Term end = unsqueezed(target.then("Size"), {0}) + 1;
  const Term sums = filled(end, values.dtype(), 0)
                        .then("ScatterElements", {flattened(places), flattened(values)}, {{"reduction", "add"}});
  return shaped_like(sums.then("Slice", {end.integers({1}), end}), target);
}

}  // namespace tenon::derivatives
