// The part of a bias, a residual and an activation that a library did not apply, in one pass over its output.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/elements.hpp"

namespace tenon::cuda {

struct Activation {
  enum class Kind { none, relu, clip, leaky_relu, sigmoid, tanh, swish, hard_sigmoid, hard_swish, gelu, gelu_tanh };

  Kind kind = Kind::none;
  /// The operator's attributes of these names, or the bounds of a clip.
  float alpha = 0;
  float beta = 0;

  TENON_HOST_DEVICE float operator()(float x) const {
    constexpr float root_of_half = 0.70710678F;
    constexpr float root_of_two_over_pi = 0.79788456F;
    switch (kind) {
      case Kind::none: break;
      case Kind::relu: return larger(x, 0.0F);
      case Kind::clip: return smaller(larger(x, alpha), beta);
      case Kind::leaky_relu: return x < 0 ? alpha * x : x;
      case Kind::sigmoid: return 1 / (1 + expf(-x));
      case Kind::tanh: return tanhf(x);
      case Kind::swish: return x / (1 + expf(-alpha * x));
      case Kind::hard_sigmoid: return smaller(larger(alpha * x + beta, 0.0F), 1.0F);
      case Kind::hard_swish: return x * smaller(larger(x / 6 + 0.5F, 0.0F), 1.0F);
      case Kind::gelu: return x / 2 * erfcf(-x * root_of_half);
      case Kind::gelu_tanh: return x / 2 * (1 + tanhf(root_of_two_over_pi * (x + 0.044715F * x * x * x)));
    }
    return x;
  }
};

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
  Activation activation;

  bool has_work() const {
    return bias.data != nullptr || residual.data != nullptr || activation.kind != Activation::Kind::none;
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    finish(position, Source{output.data, output.dtype}.real(position));
  }

  /// For a value that has not been stored yet.
  TENON_HOST_DEVICE void finish(std::int64_t position, float value) const {
    if (bias.data != nullptr) {
      const std::int64_t row = position / columns;
      value += bias_scale * bias.real(row * bias_row_stride + (position - row * columns) * bias_column_stride);
    }
    if (residual.data != nullptr) {
      value += residual.real(position);
    }
    output.set_real(position, activation(value));
  }
};

}  // namespace tenon::cuda
