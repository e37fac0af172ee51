// Activation functions.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"

namespace tenon::reference::math {
namespace {

double softplus(double x) { return larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double unit_ramp(double x) { return smaller(larger(x, 0.0), 1.0); }
double elu(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }

double shrink(double x, double threshold, double bias) {
  if (x < -threshold) {
    return x + bias;
  }
  return x > threshold ? x - bias : 0;
}

/// A formula of an element and of up to two float attributes.
struct Activation {
  const char* op;
  std::array<const char*, 2> attributes;
  double (*formula)(double x, double first, double second);
};

constexpr std::array activations{
    Activation{
        "Celu", {"alpha"}, [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x / alpha) : x; }},
    Activation{"Elu", {"alpha"}, [](double x, double alpha, double) { return elu(x, alpha); }},
    Activation{"HardSigmoid",
               {"alpha", "beta"},
               [](double x, double alpha, double beta) { return unit_ramp((alpha * x) + beta); }},
    Activation{"HardSwish", {}, [](double x, double, double) { return x * unit_ramp((x / 6) + 0.5); }},
    Activation{"LeakyRelu", {"alpha"}, [](double x, double alpha, double) { return x < 0 ? alpha * x : x; }},
    Activation{"Mish", {}, [](double x, double, double) { return x * std::tanh(softplus(x)); }},
    Activation{"Selu", {"alpha", "gamma"}, [](double x, double alpha, double gamma) { return gamma * elu(x, alpha); }},
    Activation{"Shrink", {"lambd", "bias"}, shrink},
    Activation{"Softplus", {}, [](double x, double, double) { return softplus(x); }},
    Activation{"Softsign", {}, [](double x, double, double) { return x / (1 + std::abs(x)); }},
    Activation{"Swish", {"alpha"}, [](double x, double alpha, double) { return x * sigmoid(alpha * x); }},
    Activation{"ThresholdedRelu", {"alpha"}, [](double x, double alpha, double) { return x > alpha ? x : 0; }},
};

void activate(const kit::Call& call, const Activation& activation) {
  const auto attribute = [&](const char* name) { return name != nullptr ? call.node().real(name) : 0.0; };
  const double first = attribute(activation.attributes[0]);
  const double second = attribute(activation.attributes[1]);
  map_elements<double>(call, [&](double x) { return activation.formula(x, first, second); });
}

void gelu(const kit::Call& call) {
  if (call.node().text("approximate") == "tanh") {
    map_elements<double>(call, [](double x) {
      return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
    });
  } else {
    map_elements<double>(call, [](double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); });
  }
}

void relu(const kit::Call& call) {
  map_any(call, []<Wide T>(T x) { return larger<T>(0, x); });
}

void clip(const kit::Call& call) {
  with_wide_type(call.input(0).dtype(), [&]<Wide T>(T) {
    const Limits<T> limits = limits_of<T>(call.input(0).dtype());
    const T low = call.input(1) ? read_one<T>(call.input(1)) : limits.lowest;
    const T high = call.input(2) ? read_one<T>(call.input(2)) : limits.highest;
    map_elements<T>(call, [=](T x) { return smaller(larger(x, low), high); });
  });
}

}  // namespace

void add_activations(kit::Registry& registry) {
  for (const Activation& activation : activations) {
    registry.kernel(activation.op, {.run = [&activation](const kit::Call& call) { activate(call, activation); }});
  }
  registry.kernel("Gelu", gelu);
  registry.kernel("Relu", relu);
  registry.kernel("Clip", clip);
}

}  // namespace tenon::reference::math
