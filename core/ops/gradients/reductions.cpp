// Gradients of reductions, running sums and softmaxes.
#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

/// The operands of a reduction, whose seed and result have every reduced axis with size 1.
struct Reduction {
  Integers axes;
  Term x;
  Term seed;
  Term y;

  Term total(const Term& value) const { return summed(value, axes, true); }
  Term spread(const Term& value) const { return value.then("Expand", {sizes_of(x)}); }
};

Term sum(const Reduction& reduction) { return reduction.spread(reduction.seed); }

Term mean(const Reduction& reduction) {
  const Term count = sizes_of(reduction.x).then("Gather", {reduction.x.integers(reduction.axes)});
  // A 16-bit float cannot hold every count.
  const Term seed = reduction.seed.widened();
  const Term share = seed / count.then("ReduceProd", {}, {{"keepdims", 0}}).as(seed.dtype());
  return reduction.spread(share.as(reduction.x.dtype()));
}

/// Elements that tie share the gradient equally.
Term extreme(const Reduction& reduction) {
  const Term wins = equals(reduction.x, reduction.y);
  return only_where(wins, reduction.seed / reduction.total(wins.as(reduction.x.dtype())));
}

/// The product of the other elements, which the result cannot give where one is zero.
Term product(const Reduction& reduction) {
  const Term zeros = is_zero(reduction.x).as(reduction.x.dtype());
  const Term factors = or_one(reduction.x);
  const Term rest = factors.then("ReduceProd", {factors.integers(reduction.axes)}, {{"noop_with_empty_axes", 1}});
  // A lone zero stays in as a factor, so that the second derivative sees it.
  const Term lone_zero = reduction.total(zeros * reduction.x) - (zeros * reduction.x);
  const Term other_zeros = reduction.total(zeros) - zeros;
  const Term zero_factor = where(is_zero(other_zeros), zeros.number(1), only_where(other_zeros < 2, lone_zero));
  return reduction.seed * rest / factors * zero_factor;
}

Term log_sum_exp(const Reduction& reduction) { return reduction.seed * (reduction.x - reduction.y).then("Exp"); }

/// It is 0 for a norm of 0, where the decomposition would give NaN.
Term euclidean_norm(const Reduction& reduction) { return reduction.x * (reduction.seed / or_one(reduction.y)); }

Gradient of_reduction(Term (*formula)(const Reduction&)) {
  return [formula](Backward& backward) {
    const Integers axes = backward.resolved("axes");
    const Integers dropped = backward.attributes().flag("keepdims") ? Integers() : axes;
    const Term seed = unsqueezed(backward.seed(), dropped);
    backward.give(0, formula({axes, backward.input(), seed, unsqueezed(backward.output(), dropped)}));
  };
}

void running_sum(Backward& backward) {
  Attributes attributes = backward.attributes();
  attributes.set("reverse", attributes.flag("reverse") ? 0 : 1);
  backward.give(0, backward.seed().then("CumSum", {backward.input(1)}, attributes));
}

/// The sum of seed[j] * exp(x[k] - y[j]) over j >= k. It is taken in logarithms so that it cannot overflow, and
/// therefore once for each sign of the seed.
void running_log_sum_exp(Backward& backward) {
  const Term x = backward.input().widened();
  const Term axis = x.integers({backward.attributes().integer("axis")});
  const auto reversed = [&](const Term& value) {
    return value.then("Slice", {x.integers({-1}), x.integers({INT64_MIN}), axis, x.integers({-1})});
  };
  const auto part = [&](const Term& seed) {
    // The offset cancels between the two signs. It keeps the logarithm finite, which the second derivative needs.
    const Term terms = (seed.widened().then("Relu") + 1e-30).then("Log") - backward.output().widened();
    return (x + reversed(reversed(terms).then("LogCumSumExp", {}, backward.attributes()))).then("Exp");
  };
  backward.give(0, (part(backward.seed()) - part(-backward.seed())).as(backward.input().dtype()));
}

void softmax(Backward& backward) {
  const Term seed = backward.seed();
  const Term y = backward.output();
  backward.give(0, y * (seed - summed(seed * y, {backward.attributes().integer("axis")}, true)));
}

void log_softmax(Backward& backward) {
  const Term seed = backward.seed();
  const Term total = summed(seed, {backward.attributes().integer("axis")}, true);
  backward.give(0, seed - (backward.output().then("Exp") * total));
}

}  // namespace

void of_reductions(OpRegistry& registry) {
  registry.set_gradient("ReduceSum", of_reduction(sum));
  registry.set_gradient("ReduceMean", of_reduction(mean));
  registry.set_gradient("ReduceMin", of_reduction(extreme));
  registry.set_gradient("ReduceMax", of_reduction(extreme));
  registry.set_gradient("ReduceProd", of_reduction(product));
  registry.set_gradient("ReduceLogSumExp", of_reduction(log_sum_exp));
  registry.set_gradient("ReduceL2", of_reduction(euclidean_norm));
  registry.set_gradient("CumSum", running_sum);
  registry.set_gradient("LogCumSumExp", running_log_sum_exp);
  registry.set_gradient("Softmax", softmax);
  registry.set_gradient("LogSoftmax", log_softmax);
}

}  // namespace tenon::derivatives
