// Gradients of arithmetic, elementary functions, activations and dropout.
#include <numbers>
#include <vector>

#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

/// The operands of `y = f(x)`.
struct Unary {
  Term seed;
  Term x;
  Term y;
  const Attributes& attributes;
};

Term one_minus(const Term& value) { return value.number(1) - value; }
Term root(const Term& value) { return value.then("Sqrt"); }

void of_unary(OpRegistry& registry) {
  const auto add = [&](const char* name, Term (*formula)(const Unary&)) {
    registry.set_gradient(name, [formula](Backward& backward) {
      backward.give(0, formula({backward.seed(), backward.input(), backward.output(), backward.attributes()}));
    });
  };
  add("Neg", [](const Unary& f) { return -f.seed; });
  add("Abs", [](const Unary& f) { return f.seed * f.x.then("Sign"); });
  add("Reciprocal", [](const Unary& f) { return -(f.seed * f.y * f.y); });
  add("Sqrt", [](const Unary& f) { return f.seed / (2 * f.y); });
  add("Exp", [](const Unary& f) { return f.seed * f.y; });
  add("Log", [](const Unary& f) { return f.seed / f.x; });
  add("Expm1", [](const Unary& f) { return f.seed * f.x.then("Exp"); });
  add("Log1p", [](const Unary& f) { return f.seed / (f.x + 1); });
  add("Erf", [](const Unary& f) { return 2 * std::numbers::inv_sqrtpi * (f.seed * (-(f.x * f.x)).then("Exp")); });
  add("Cast", [](const Unary& f) { return f.seed.as(f.x.dtype()); });

  add("Sin", [](const Unary& f) { return f.seed * f.x.then("Cos"); });
  add("Cos", [](const Unary& f) { return -(f.seed * f.x.then("Sin")); });
  add("Tan", [](const Unary& f) { return f.seed * ((f.y * f.y) + 1); });
  add("Asin", [](const Unary& f) { return f.seed / root(one_minus(f.x * f.x)); });
  add("Acos", [](const Unary& f) { return -(f.seed / root(one_minus(f.x * f.x))); });
  add("Atan", [](const Unary& f) { return f.seed / ((f.x * f.x) + 1); });
  add("Sinh", [](const Unary& f) { return f.seed * f.x.then("Cosh"); });
  add("Cosh", [](const Unary& f) { return f.seed * f.x.then("Sinh"); });
  add("Tanh", [](const Unary& f) { return f.seed * one_minus(f.y * f.y); });
  add("Asinh", [](const Unary& f) { return f.seed / f.y.then("Cosh"); });
  add("Acosh", [](const Unary& f) { return f.seed / f.y.then("Sinh"); });
  add("Atanh", [](const Unary& f) { return f.seed / one_minus(f.x * f.x); });

  add("Relu", [](const Unary& f) { return only_where(f.y > 0, f.seed); });
  add("Sigmoid", [](const Unary& f) { return f.seed * f.y * one_minus(f.y); });
  // The decomposition has a kink at 0, where the function has none.
  add("Softplus", [](const Unary& f) { return f.seed * f.x.then("Sigmoid"); });
  // The decompositions of these three take the exponential of a large x too, and zero times infinity is NaN.
  add("Elu", [](const Unary& f) { return where(f.x < 0, f.seed * (f.y + f.attributes.number("alpha")), f.seed); });
  add("Celu",
      [](const Unary& f) { return where(f.x < 0, f.seed * ((f.y / f.attributes.number("alpha")) + 1), f.seed); });
  add("Selu", [](const Unary& f) {
    const double gamma = f.attributes.number("gamma");
    return f.seed * where(f.x < 0, f.y + (gamma * f.attributes.number("alpha")), f.y.number(gamma));
  });
}

/// Gives an input the sum of `formula()` over the axes along which it was broadcast.
template <typename Formula>
void give_broadcast(Backward& backward, std::size_t input, const Formula& formula) {
  if (backward.wants(input)) {
    backward.give(input, unbroadcast(formula(), backward.input(input)));
  }
}

void add(Backward& backward) {
  give_broadcast(backward, 0, [&] { return backward.seed(); });
  give_broadcast(backward, 1, [&] { return backward.seed(); });
}

void subtract(Backward& backward) {
  give_broadcast(backward, 0, [&] { return backward.seed(); });
  give_broadcast(backward, 1, [&] { return -backward.seed(); });
}

void multiply(Backward& backward) {
  give_broadcast(backward, 0, [&] { return backward.seed() * backward.input(1); });
  give_broadcast(backward, 1, [&] { return backward.seed() * backward.input(0); });
}

void divide(Backward& backward) {
  const Term scaled = backward.seed() / backward.input(1);
  give_broadcast(backward, 0, [&] { return scaled; });
  give_broadcast(backward, 1, [&] { return -(scaled * backward.output()); });
}

void remainder(Backward& backward) {
  give_broadcast(backward, 0, [&] { return backward.seed(); });
  give_broadcast(backward, 1, [&] {
    return backward.seed() * ((backward.output() - backward.input(0)) / backward.input(1)).then("Round");
  });
}

void power(Backward& backward) {
  const Term base = backward.input(0);
  const Term exponent = backward.input(1).as(base.dtype());
  give_broadcast(backward, 0, [&] {
    // The slope of x^0 is 0 at x = 0 too.
    const Term safe_base = where(is_zero(exponent), or_one(base), base);
    return backward.seed() * exponent * safe_base.then("Pow", {exponent - 1});
  });
  give_broadcast(backward, 1, [&] {
    return (backward.seed() * backward.output() * or_one(base).then("Log")).as(backward.input(1).dtype());
  });
}

void choose(Backward& backward) {
  const Term seed = backward.seed();
  give_broadcast(backward, 1, [&] { return only_where(backward.input(0), seed); });
  give_broadcast(backward, 2, [&] { return where(backward.input(0), seed.number(0), seed); });
}

/// Inputs that tie share the gradient equally.
void extreme(Backward& backward) {
  const Term result = backward.output();
  std::vector<Term> wins{equals(backward.input(0), result)};
  Term winners = wins[0].as(result.dtype());
  for (std::size_t input = 1; input < backward.node().inputs.size(); ++input) {
    wins.push_back(equals(backward.input(input), result));
    winners = winners + wins.back().as(result.dtype());
  }
  const Term share = backward.seed() / winners;
  for (std::size_t input = 0; input < wins.size(); ++input) {
    give_broadcast(backward, input, [&] { return only_where(wins[input], share); });
  }
}

/// Each element's gradient goes to the operand that the result was taken from: to the input, if it lies on a bound.
void clip(Backward& backward) {
  Term seed = backward.seed();
  const auto divert = [&](std::size_t bound, const Term& is_taken) {
    if (backward.wants(bound)) {
      const Term total = only_where(is_taken, seed).then("ReduceSum", {}, {{"keepdims", 0}});
      backward.give(bound, shaped_like(total, backward.input(bound)));
    }
    seed = where(is_taken, seed.number(0), seed);
  };
  const Term x = backward.input();
  if (backward.has_input(2)) {
    const Term raised = backward.has_input(1) ? x.then("Max", {as_scalar(backward.input(1))}) : x;
    divert(2, raised.then("Greater", {as_scalar(backward.input(2))}));
  }
  if (backward.has_input(1)) {
    divert(1, x.then("Less", {as_scalar(backward.input(1))}));
  }
  backward.give(0, seed);
}

/// The ratio counts as a setting, and gets no gradient.
void dropout(Backward& backward) {
  const Term seed = backward.seed();
  if (!backward.has_input(2)) {
    backward.give(0, seed);
    return;
  }
  if (backward.node().output(1) == no_value) {
    unsupported("its mask was not kept");
  }
  const Term given = backward.has_input(1) ? as_scalar(backward.input(1)).as(seed.dtype()) : seed.number(0.5);
  const Term ratio = only_where(as_scalar(backward.input(2)), given);
  backward.give(0, only_where(backward.output(1), seed / one_minus(ratio)));
}

}  // namespace

void of_elementwise(OpRegistry& registry) {
  of_unary(registry);
  registry.set_gradient("Add", add);
  registry.set_gradient("Sub", subtract);
  registry.set_gradient("Mul", multiply);
  registry.set_gradient("Div", divide);
  registry.set_gradient("Mod", remainder);
  registry.set_gradient("Pow", power);
  registry.set_gradient("Where", choose);
  registry.set_gradient("Min", extreme);
  registry.set_gradient("Max", extreme);
  registry.set_gradient("Clip", clip);
  registry.set_gradient("TrainingDropout", dropout);
  registry.define_in("tenon", "Detach", "input: T -> output: T where T: float")
      .decomposition(math::formula([](const Term& x, const Node& /*node*/) { return x; }))
      .form("An Identity through which no gradient flows.");
  // Besides it, these are flat almost everywhere, or read only their input's shape.
  for (const char* name : {"Detach", "Ceil", "Floor", "Round", "Sign", "Hardmax", "Bernoulli", "EyeLike",
                           "RandomNormalLike", "RandomUniformLike"}) {
    registry.set_gradient(name, [](Backward& /*backward*/) {});
  }
}

}  // namespace tenon::derivatives
