// The shapes of reductions, and what is known of them before their axes are.
#include "shape_inference/rules/math/reduction.hpp"

#include <algorithm>
#include <numeric>

#include "shape_inference/rules/math/contents.hpp"
#include "shape_inference/rules/math/operands.hpp"
#include "shape_inference/rules/tensor/lists.hpp"

namespace tenon::rules {
namespace {

Shape reduced_shape(const Shape& shape, const Integers& axes, bool keeps_axes) {
  Shape reduced;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) {
      reduced.push_back(shape[axis]);
    } else if (keeps_axes) {
      reduced.emplace_back(1);
    }
  }
  return reduced;
}

/// How many axes the node lists.
Dim listed_count(const Rule& rule) {
  if (!rule.has_input(1)) {
    return 0;
  }
  if (rule.rank(1) > 1) {
    invalid("axes must be a list, got rank {}", rule.rank(1));
  }
  return product(rule.shape(1));
}

/// What holds whichever axes are listed.
Shape shape_for_any_axes(Rule& rule, const Shape& shape, const Dim& count) {
  const bool reduces_all = shape.size() == 1 && proves(at_least(count, 1));
  Shape reduced;
  if (rule.attributes().flag("keepdims")) {
    for (const Dim& size : shape) {
      reduced.push_back(size == 1 || reduces_all ? Dim(1) : rule.unknown(max(size, 1)));
    }
    return reduced;
  }
  // A longer list may name an axis twice, so its length does not tell the rank.
  if (count != 1 && !reduces_all) {
    throw CannotTell{};
  }
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    reduced.push_back(shape[axis - 1] == shape[axis] ? shape[axis] : rule.unknown());
  }
  return reduced;
}

Integers reduced_axes(Rule& rule) {
  const Dim count = listed_count(rule);
  const bool reduces_all = count == 0 && !rule.attributes().flag("noop_with_empty_axes");
  if (reduces_all && !rule.attributes().flag("keepdims")) {
    rule.set_shape(0, {});
  }
  const std::int64_t rank = rule.rank(0);
  Integers axes;
  if (reduces_all) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  } else if (count != 0) {
    if (!rule.has_values(1) || !constants_of(rule.values(1))) {
      rule.set_shape(0, shape_for_any_axes(rule, rule.shape(0), count));
    }
    axes = axis_set(rule.integers(1), rank);
  }
  return axes;
}

void reduce_with(Rule& rule, Dim (*fold)(const Dim&, const Dim&)) {
  const Integers axes = reduced_axes(rule);
  rule.resolve("axes", axes);
  rule.set_shape(0, reduced_shape(rule.shape(0), axes, rule.attributes().flag("keepdims")));
  if (fold != nullptr) {
    carry_reduced(rule, reduced_shape(rule.shape(0), axes, true), fold);
  }
}

}  // namespace

void reduce(Rule& rule) { reduce_with(rule, nullptr); }
void reduce_min(Rule& rule) { reduce_with(rule, min); }
void reduce_max(Rule& rule) { reduce_with(rule, max); }

void reduce_sum(Rule& rule) {
  reduce_with(rule, [](const Dim& left, const Dim& right) { return left + right; });
}

void reduce_product(Rule& rule) {
  reduce_with(rule, [](const Dim& left, const Dim& right) { return left * right; });
}

void arg_extreme(Rule& rule) {
  const Shape& shape = rule.shape(0);
  const std::int64_t axis = Rule::axis(rule.attributes().integer("axis"), rule.rank(0));
  rule.require_at_least("the size of the axis to search", shape[axis], 1);
  rule.resolve("axis", axis);
  rule.set_shape(0, reduced_shape(shape, {axis}, rule.attributes().flag("keepdims")));
}

void cumulative(Rule& rule) {
  require_single(rule, 1, "axis");
  rule.set_shape(0, rule.shape(0));
  rule.resolve("axis", Rule::axis(rule.integers(1).front(), rule.rank(0)));
}

}  // namespace tenon::rules
