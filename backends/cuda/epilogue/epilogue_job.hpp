// The part of a bias, a residual and an activation that a library did not apply, in one pass over its output.
#pragma once

#include <cstdint>

#include "kernels/formulas.hpp"
#include "tenon/kit/activation.hpp"

namespace tenon::cuda {

/// The same arithmetic as the operator's own, so fusing it changes nothing about NaN or infinity.
TENON_HOST_DEVICE inline float activated(kit::Activation activation, float x) {
  using Kind = kit::Activation::Kind;
  const auto by = [&](Formula formula) { return float_formula(formula, x, x, activation.alpha, activation.beta); };
  switch (activation.kind) {
    case Kind::none: break;
    case Kind::relu: return by(Formula::relu);
    case Kind::clip: return smaller(larger(x, activation.alpha), activation.beta);
    case Kind::leaky_relu: return by(Formula::leaky_relu);
    case Kind::sigmoid: return by(Formula::sigmoid);
    case Kind::tanh: return by(Formula::tanh);
    case Kind::swish: return by(Formula::swish);
    case Kind::hard_sigmoid: return by(Formula::hard_sigmoid);
    case Kind::hard_swish: return by(Formula::hard_swish);
    case Kind::gelu: return by(Formula::gelu);
    case Kind::gelu_tanh: return by(Formula::gelu_tanh);
  }
  return x;
}

/// output = activation(output + bias_scale * bias + residual), where the output is a row-major matrix.
struct EpilogueJob {
  static constexpr const char* name = "the epilogue kernel";

  std::int64_t count = 0;
  std::int64_t columns = 1;
  Target output{};
  Source bias{};
  std::int64_t bias_row_stride = 0;
  std::int64_t bias_column_stride = 1;
  float bias_scale = 1;
  Source residual{};
  kit::Activation activation;

  bool has_work() const {
    return bias.data != nullptr || residual.data != nullptr || activation.kind != kit::Activation::Kind::none;
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    finish(position, Source{output.data, output.dtype}.as_float(position));
  }

  /// For a value that has not been stored yet.
  TENON_HOST_DEVICE void finish(std::int64_t position, float value) const {
    if (bias.data != nullptr) {
      const std::int64_t row = position / columns;
      value += bias_scale * bias.as_float(row * bias_row_stride + (position - row * columns) * bias_column_stride);
    }
    if (residual.data != nullptr) {
      value += residual.as_float(position);
    }
    output.set_float(position, activated(activation, value));
  }
};

}  // namespace tenon::cuda
