// Elementary functions, signs and tests of one operand.
#include <array>
#include <cmath>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"

namespace tenon::reference::math {
namespace {

struct FloatFunction {
  const char* op;
  double (*formula)(double);
};

constexpr std::array float_functions{
    FloatFunction{"Acos", [](double x) { return std::acos(x); }},
    FloatFunction{"Acosh", [](double x) { return std::acosh(x); }},
    FloatFunction{"Asin", [](double x) { return std::asin(x); }},
    FloatFunction{"Asinh", [](double x) { return std::asinh(x); }},
    FloatFunction{"Atan", [](double x) { return std::atan(x); }},
    FloatFunction{"Atanh", [](double x) { return std::atanh(x); }},
    FloatFunction{"Ceil", [](double x) { return std::ceil(x); }},
    FloatFunction{"Cos", [](double x) { return std::cos(x); }},
    FloatFunction{"Cosh", [](double x) { return std::cosh(x); }},
    FloatFunction{"Erf", [](double x) { return std::erf(x); }},
    FloatFunction{"Exp", [](double x) { return std::exp(x); }},
    FloatFunction{"Expm1", [](double x) { return std::expm1(x); }},
    FloatFunction{"Floor", [](double x) { return std::floor(x); }},
    FloatFunction{"IsNaN", [](double x) { return std::isnan(x) ? 1.0 : 0.0; }},
    FloatFunction{"Log", [](double x) { return std::log(x); }},
    FloatFunction{"Log1p", [](double x) { return std::log1p(x); }},
    FloatFunction{"Reciprocal", [](double x) { return 1 / x; }},
    FloatFunction{"Round", [](double x) { return std::nearbyint(x); }},
    FloatFunction{"Sigmoid", sigmoid},
    FloatFunction{"Sin", [](double x) { return std::sin(x); }},
    FloatFunction{"Sinh", [](double x) { return std::sinh(x); }},
    FloatFunction{"Sqrt", [](double x) { return std::sqrt(x); }},
    FloatFunction{"Tan", [](double x) { return std::tan(x); }},
    FloatFunction{"Tanh", [](double x) { return std::tanh(x); }},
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
  for (const FloatFunction& function : float_functions) {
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
