// Rules of the operators that pick elements by their values.
#include <utility>

#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

/// The first input as Compress and Unique see it: flat, unless the node names an axis.
struct Along {
  Shape shape;
  std::size_t axis = 0;
};

Along along_optional_axis(Rule& rule) {
  if (rule.attributes().has("axis")) {
    return {rule.shape(0), resolve_axis(rule, rule.rank(0))};
  }
  return {{rule.has_shape(0) ? product(rule.shape(0)) : rule.unknown()}, 0};
}

}  // namespace

void compress(Rule& rule) {
  auto [output, axis] = along_optional_axis(rule);
  const Dim& flags = rule.require_rank("condition", 1, 1)[0];
  output[axis] = rule.unknown(min(output[axis], flags));
  rule.set_shape(0, std::move(output));
}

void non_zero(Rule& rule) {
  rule.set_shape(
      0, rule.has_shape(0) ? Shape{rule.rank(0), rule.unknown(product(rule.shape(0)))} : unknown_shape(rule, 2));
}

void unique(Rule& rule) {
  auto [output, axis] = along_optional_axis(rule);
  const Dim count = rule.unknown(output[axis]);
  rule.set_shape(1, {count});
  rule.set_shape(2, {output[axis]});
  rule.set_shape(3, {count});
  output[axis] = count;
  rule.set_shape(0, std::move(output));
}

void top_k(Rule& rule) {
  Shape output = rule.shape(0);
  Dim& size = output[resolve_axis(rule, rule.rank(0))];
  require_single(rule, 1, "k");
  if (rule.has_values(1)) {
    const Dim count = rule.values(1)[0];
    rule.require_at_least("k", count, 0);
    rule.require(at_most(count, size), "k is {}, but the axis has only {} elements", {count, size});
    size = count;
  } else {
    size = rule.unknown(size);
  }
  rule.set_shape(0, output);
  rule.set_shape(1, output);
}

}  // namespace tenon::rules
