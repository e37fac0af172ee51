// One Conv or ConvTranspose node with what was fused into it, and the packed weights that all its sizes share.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "backend.hpp"
#include "convolution/method.hpp"

namespace tenon::cpu::convolution {

/// What follows a convolution: `sums * scale + shift` for each channel, and then the epilogue.
struct Tail {
  std::vector<float> scale;  ///< Both are empty if nothing was folded.
  std::vector<float> shift;
  Epilogue epilogue;
};

class Layer {
 public:
  /// `conv` is the node that the kernel was created with.
  Layer(kit::Node conv, Tail tail, const Backend& backend);

  /// `sized` is the same node in a preparation.
  Problem problem(kit::Node sized) const;
  std::unique_ptr<Method> choose_method(const Problem& problem) const;

  /// Whether the weights and the bias are constants, without which `weights` and `bias` must not be called.
  bool is_constant() const { return has_constant_weights(conv_); }
  /// Packs them on the first call for each kind of packing.
  const float* weights(const Method& method);
  const float* bias() const { return bias_.data(); }

  /// The weights and the bias that are stored at these addresses, with the tail folded in. A bias may be null.
  Filter filter(const std::byte* stored, kit::Sizes shape) const;
  void fold_bias(const std::byte* stored, std::span<float> folded) const;

  static bool has_constant_weights(kit::Node conv) {
    return conv.input(1).is_constant() && (!conv.input(2) || conv.input(2).is_constant());
  }

 private:
  kit::Node conv_;
  Tail tail_;
  bool transposed_;
  std::int64_t groups_;
  const Backend* backend_;
  std::array<WeightBuffer, packing_count> packed_;
  std::vector<float> bias_;
};

}  // namespace tenon::cpu::convolution
