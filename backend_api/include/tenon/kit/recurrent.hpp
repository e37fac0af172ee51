// What RNN, GRU and LSTM have in common: their activation functions, and the order of their operands' rows.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tenon/kit/host_device.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::kit {

struct GateFunction {
  enum class Kind : std::uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus
  };

  template <typename Real>
  TENON_HOST_DEVICE Real operator()(Real x) const {
    constexpr Real zero = 0;
    switch (kind) {
      case Kind::sigmoid: return 1 / (1 + std::exp(-x));
      case Kind::tanh: return std::tanh(x);
      case Kind::relu: return x < 0 ? zero : x;
      case Kind::affine: return (alpha * x) + beta;
      case Kind::leaky_relu: return x < 0 ? alpha * x : x;
      case Kind::thresholded_relu: return x > alpha ? x : zero;
      case Kind::scaled_tanh: return alpha * std::tanh(beta * x);
      case Kind::hard_sigmoid: return std::clamp<Real>((alpha * x) + beta, 0, 1);
      case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
      case Kind::softsign: return x / (1 + std::abs(x));
      case Kind::softplus: return (x < 0 ? zero : x) + std::log1p(std::exp(-std::abs(x)));
    }
    return x;
  }

  Kind kind = Kind::tanh;
  float alpha = 0;
  float beta = 0;
};

/// ONNX's f, g and h for one direction, of which an RNN uses the first and a GRU the first two.
using GateFunctions = std::array<GateFunction, 3>;

/// Declines a name that ONNX does not list.
inline GateFunctions gate_functions(Node node, std::int64_t direction) {
  using enum GateFunction::Kind;
  GateFunctions functions{{{node.is("RNN") ? tanh : sigmoid}, {tanh}, {tanh}}};
  if (!node.has("activations")) {
    return functions;
  }
  struct Known {
    std::string_view name;
    GateFunction::Kind kind;
    /// The defaults, if the function takes them.
    std::optional<float> alpha = std::nullopt;
    std::optional<float> beta = std::nullopt;
  };
  static constexpr std::array<Known, 11> known{{{"sigmoid", sigmoid},
                                                {"tanh", tanh},
                                                {"relu", relu},
                                                {"affine", affine, 1.0F, 0.0F},
                                                {"leakyrelu", leaky_relu, 0.01F},
                                                {"thresholdedrelu", thresholded_relu, 1.0F},
                                                {"scaledtanh", scaled_tanh, 1.0F, 1.0F},
                                                {"hardsigmoid", hard_sigmoid, 0.2F, 0.5F},
                                                {"elu", elu, 1.0F},
                                                {"softsign", softsign},
                                                {"softplus", softplus}}};
  // The functions that take an alpha or a beta draw them from the node's lists in order.
  std::span<const float> alphas = node.has("activation_alpha") ? node.reals("activation_alpha") : std::span<float>();
  std::span<const float> betas = node.has("activation_beta") ? node.reals("activation_beta") : std::span<float>();
  const auto draw = [](std::optional<float> setting, std::span<const float>& values) {
    if (setting && !values.empty()) {
      setting = values.front();
      values = values.subspan(1);
    }
    return setting.value_or(0);
  };
  const std::int64_t each = node.is("LSTM") ? 3 : (node.is("GRU") ? 2 : 1);
  for (std::int64_t index = 0; const std::string_view name : node.texts("activations")) {
    const auto* found = std::ranges::find_if(known, [name](const Known& other) {
      return std::ranges::equal(name, other.name, {}, [](unsigned char letter) { return std::tolower(letter); });
    });
    if (found == known.end()) {
      unsupported("no activation function is called ", name);
    }
    const GateFunction function{found->kind, draw(found->alpha, alphas), draw(found->beta, betas)};
    if (index / each == direction) {
      functions[index % each] = function;
    }
    ++index;
  }
  return functions;
}

/// Numbers the rows of the operands, under either `layout`.
struct RecurrentRows {
  explicit RecurrentRows(Node node)
      : is_batch_first(node.flag("layout")),
        steps(node.input(0).size(is_batch_first ? 1 : 0)),
        batch(node.input(0).size(is_batch_first ? 0 : 1)),
        directions(node.input(1).size(0)) {}

  TENON_HOST_DEVICE std::int64_t input(std::int64_t step, std::int64_t sample) const {
    return is_batch_first ? (sample * steps) + step : (step * batch) + sample;
  }
  TENON_HOST_DEVICE std::int64_t state(std::int64_t direction, std::int64_t sample) const {
    return is_batch_first ? (sample * directions) + direction : (direction * batch) + sample;
  }
  TENON_HOST_DEVICE std::int64_t output(std::int64_t step, std::int64_t direction, std::int64_t sample) const {
    return is_batch_first ? (input(step, sample) * directions) + direction
                          : (((step * directions) + direction) * batch) + sample;
  }

  bool is_batch_first;
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t directions;
};

}  // namespace tenon::kit
