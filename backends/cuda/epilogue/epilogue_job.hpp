// The part of a bias, a residual and an activation that a library did not apply, in one pass over its output.
#pragma once

#include <cstdint>

#include "kernels/formulas.hpp"
#include "kernels/packets.hpp"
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

/// output = activation(sums + bias_scale * bias + residual). The output and the residual are dense.
struct EpilogueJob {
  static constexpr const char* name = "the epilogue kernel";

  std::int64_t count = 0;  ///< Of packets.
  std::int64_t element_count = 0;
  kit::Activation activation;
  float bias_scale = 1;
  PacketReader sums;
  PacketReader bias;
  Source residual{};
  Target output{};

  bool has_work() const {
    return sums.source.data != output.data || bias.source.data != nullptr || residual.data != nullptr ||
           activation.kind != kit::Activation::Kind::none;
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t first = position * packet_size;
    const int length = packet_length(first, element_count);
    Packet values = sums.packet(first, length);
    const Packet biases = bias.source.data != nullptr ? bias.packet(first, length) : Packet{};
    const Packet residuals = residual.data != nullptr ? load_packet(residual, first, length) : Packet{};
    for (int index = 0; index < packet_size; ++index) {
      values.elements[index] = finished(values.elements[index], biases.elements[index], residuals.elements[index]);
    }
    store_packet(output, first, values, length);
  }

  /// For one sum that has not been stored.
  TENON_HOST_DEVICE void finish(std::int64_t position, float sum) const {
    output.set_float(position, finished(sum, bias.source.data != nullptr ? bias.element(position) : 0,
                                        residual.data != nullptr ? residual.as_float(position) : 0));
  }

 private:
  TENON_HOST_DEVICE float finished(float sum, float its_bias, float its_residual) const {
    // Adding a zero would change the sign of another.
    sum = bias.source.data != nullptr ? sum + bias_scale * its_bias : sum;
    return activated(activation, residual.data != nullptr ? sum + its_residual : sum);
  }
};

}  // namespace tenon::cuda
