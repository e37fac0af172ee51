// An activation function as plain data, which a kernel can keep and device code can read.
#pragma once

#include <cstdint>

namespace tenon::kit {

/// Each kind is the ONNX operator of that name, and passes NaN through. See `match_epilogue` in epilogue.hpp.
struct Activation {
  enum class Kind : std::uint8_t {
    none,
    relu,
    clip,
    leaky_relu,
    sigmoid,
    tanh,
    swish,  ///< x * sigmoid(alpha * x), also called SiLU.
    hard_sigmoid,
    hard_swish,
    gelu,
    gelu_tanh,
  };

  Kind kind = Kind::none;
  /// The operator's attributes of these names, or the bounds of a clip, which may be infinite.
  float alpha = 0;
  float beta = 0;

  bool operator==(const Activation&) const = default;
};

}  // namespace tenon::kit
