// Elementary functions, signs and tests of one operand.
#include <array>
#include <cmath>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"

namespace tenon::reference::math {
namespace {

struct RealFunction {
  const char* op;
  double (*formula)(double);
};

constexpr std::array real_functions{
    RealFunction{"Acos", [](double x) { return std::acos(x); }},
    RealFunction{"Acosh", [](double x) { return std::acosh(x); }},
    RealFunction{"Asin", [](double x) { return std::asin(x); }},
    RealFunction{"Asinh", [](double x) { return std::asinh(x); }},
    RealFunction{"Atan", [](double x) { return std::atan(x); }},
    RealFunction{"Atanh", [](double x) { return std::atanh(x); }},
    RealFunction{"Ceil", [](double x) { return std::ceil(x); }},
    RealFunction{"Cos", [](double x) { return std::cos(x); }},
    RealFunction{"Cosh", [](double x) { return std::cosh(x); }},
    RealFunction{"Erf", [](double x) { return std::erf(x); }},
    RealFunction{"Exp", [](double x) { return std::exp(x); }},
    RealFunction{"Expm1", [](double x) { return std::expm1(x); }},
    RealFunction{"Floor", [](double x) { return std::floor(x); }},
    RealFunction{"IsNaN", [](double x) { return std::isnan(x) ? 1.0 : 0.0; }},
    RealFunction{"Log", [](double x) { return std::log(x); }},
    RealFunction{"Log1p", [](double x) { return std::log1p(x); }},
    RealFunction{"Reciprocal", [](double x) { return 1 / x; }},
    RealFunction{"Round", [](double x) { return std::nearbyint(x); }},
    RealFunction{"Sigmoid", sigmoid},
    RealFunction{"Sin", [](double x) { return std::sin(x); }},
    RealFunction{"Sinh", [](double x) { return std::sinh(x); }},
    RealFunction{"Sqrt", [](double x) { return std::sqrt(x); }},
    RealFunction{"Tan", [](double x) { return std::tan(x); }},
    RealFunction{"Tanh", [](double x) { return std::tanh(x); }},
};

void absolute(const kit::Call& call) {
  map_any(call, [](auto x) { return magnitude(x); });
}

void negate(const kit::Call& call) {
  map_any(call, [](auto x) { return negated(x); });
}

void sign(const kit::Call& call) {
  map_any(call, []<Wide T>(T x) { return is_nan(x) ? x : static_cast<T>((x > 0) - is_negative(x)); });
}

void is_infinite(const kit::Call& call) {
  const bool negative = call.node().flag("detect_negative");
  const bool positive = call.node().flag("detect_positive");
  map_elements<double>(call, [=](double x) { return std::isinf(x) && (x < 0 ? negative : positive); });
}

void logical_not(const kit::Call& call) {
  map_elements<std::uint64_t>(call, [](std::uint64_t x) { return x == 0; });
}

void bitwise_not(const kit::Call& call) {
  map_elements<std::uint64_t>(call, [](std::uint64_t x) { return ~x; });
}

}  // namespace

void add_unary(kit::Registry& registry) {
  for (const RealFunction& function : real_functions) {
    const auto run = [&function](const kit::Call& call) { map_elements<double>(call, function.formula); };
    registry.kernel(function.op, {.run = run});
  }
  registry.kernel("Abs", absolute);
  registry.kernel("Neg", negate);
  registry.kernel("Sign", sign);
  registry.kernel("IsInf", is_infinite);
  registry.kernel("Not", logical_not);
  registry.kernel("BitwiseNot", bitwise_not);
}

}  // namespace tenon::reference::math
