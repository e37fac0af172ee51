// Reductions, searches for an extreme, and running totals.
#include "core/ops/math/families.hpp"
#include "core/ops/math/term.hpp"
#include "shape_inference/rules/math/reduction.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::math {
namespace {

/// The sum over the node's own axes.
Term summed(const Term& x, const Node& node) {
  std::vector<Term> axes;
  if (node.input(1) != no_value) {
    axes.emplace_back(x.builder(), node.input(1));
  }
  return x.then("ReduceSum", axes, node.attributes);
}

Term sum_of_magnitudes(const Term& x, const Node& node) { return summed(x.then("Abs"), node); }
Term log_of_sum(const Term& x, const Node& node) { return summed(x.widened(), node).then("Log"); }

Term sum_of_squares(const Term& input, const Node& node) {
  const Term x = is_float(input.dtype()) ? input.widened() : input;
  return summed(x * x, node);
}

Term euclidean_norm(const Term& x, const Node& node) { return sum_of_squares(x.widened(), node).then("Sqrt"); }

Define define_reduction(OpRegistry& registry, const char* name, ShapeRule rule, std::string_view types = "number",
                        std::int64_t axes_input_since = 18) {
  return registry.define(name, "data: T, axes?!: int64 -> reduced: T where T: " + std::string(types))
      .attribute("keepdims", 1)
      .attribute("noop_with_empty_axes", 0)
      .was_attribute(axes_input_since, "axes", 1)
      .rule(std::move(rule))
      .form("`axes` lists the reduced axes: sorted, not negative, and empty only if none is reduced.");
}

}  // namespace

void define_reductions(OpRegistry& registry) {
  define_reduction(registry, "ReduceSum", rules::reduce_sum, "number", 13);
  define_reduction(registry, "ReduceProd", rules::reduce_product);
  define_reduction(registry, "ReduceMin", rules::reduce_min, "number|bool");
  define_reduction(registry, "ReduceMax", rules::reduce_max, "number|bool");
  define_reduction(registry, "ReduceMean", rules::reduce);
  define_reduction(registry, "ReduceLogSumExp", rules::reduce);
  define_reduction(registry, "ReduceL1", rules::reduce).decomposition(formula(sum_of_magnitudes));
  define_reduction(registry, "ReduceL2", rules::reduce).decomposition(formula(euclidean_norm));
  define_reduction(registry, "ReduceLogSum", rules::reduce).decomposition(formula(log_of_sum));
  define_reduction(registry, "ReduceSumSquare", rules::reduce).decomposition(formula(sum_of_squares));

  for (const char* name : {"ArgMax", "ArgMin"}) {
    registry.define(name, "data: number -> reduced: int64")
        .attribute("axis", 0)
        .attribute("keepdims", 1)
        .attribute("select_last_index", 0)
        .rule(rules::arg_extreme)
        .form("`axis` is not negative, and its size is not 0. A NaN beats every number.");
  }
  for (const auto& [name, since_version] : {std::pair{"CumSum", 11}, {"CumProd", 26}}) {
    registry.define(name, "x: T, axis!: int32|int64 -> y: T where T: number", since_version)
        .attribute("exclusive", 0)
        .attribute("reverse", 0)
        .rule(rules::cumulative)
        .form("`axis` is the value of that input, and is not negative.");
  }
  registry.define("LogCumSumExp", "X: T -> Y: T where T: float", 29)
      .attribute("axis", 0)
      .rule(rules::along_one_axis)
      .form("`axis` is not negative.");
}

}  // namespace tenon::math
