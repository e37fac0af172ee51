// One convolution with what was fused into it, and the packed weights that all its sizes share.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "base/lazy.hpp"
#include "base/weight_memory.hpp"
#include "onednn/packed_weights.hpp"
#include "ops/backend.hpp"
#include "ops/channel_affine.hpp"
#include "ops/convolution/method.hpp"

namespace tenon::cpu::convolution {

/// Weights that are stored as int8 or uint8. Their scales and the bias are folded into the recipe's affine map.
struct QuantizedWeights {
  /// Where they are: an input of the convolution, or of the member that comes so many places after it.
  std::size_t member = 0;
  std::size_t input = 0;
  std::vector<float> zero_points;                  ///< For each output channel.
  std::optional<Quantization> input_quantization;  ///< Set if the input is quantized too.
};

/// What a layer computes: its sums, then the affine map, and then the epilogue.
struct Recipe {
  std::optional<QuantizedWeights> quantized;
  ChannelAffine affine;
  Epilogue epilogue;
  std::optional<Quantization> output_quantization;  ///< Set if the results are stored quantized.
  bool stores_bfloat16 = false;
  bool decides_index = false;  ///< Whether the results must keep the model's precision.
};

class Layer {
 public:
  /// `node` is the one that the kernel was created with, and the convolution is this member of it.
  Layer(kit::Node node, std::size_t member, Recipe recipe, const Backend& backend);

  /// `sized` is the same node in a preparation. The operands are float32 until the caller says otherwise.
  Problem problem(kit::Node sized) const;
  /// All sizes get methods with the same packing, which follows from what was known at load, so neither memory nor
  /// results depend on the sizes that came before. It amends the problem's choice if the method departs from it.
  std::unique_ptr<Method> choose_method(Problem& problem) const;

  const Recipe& recipe() const { return recipe_; }

  /// Whether the weights and the bias are constants, without which `weights` must not be called.
  bool is_constant() const { return weights_.is_constant() && (!stored_bias_ || stored_bias_.is_constant()); }
  /// Packs them on the first call for each kind of packing. Declines weights that are not finite, since the methods
  /// skip the padding, which such a weight turns into NaN.
  LayerWeights weights(const Method& method) const;

  /// For weights and a bias that are fed: what is stored at these addresses, with the recipe folded in.
  Filter filter(const std::byte* stored, kit::Sizes shape) const;
  void fold_bias(const std::byte* stored, std::span<float> folded) const;

 private:
  struct Packed {
    WeightBuffer floats;
    std::vector<std::unique_ptr<Weights>> int8;
  };

  const Lazy<Packed>& slot_of(const Method& method) const {
    return packed_.at(static_cast<std::size_t>(method.packing()));
  }
  /// The problem with likely sizes in the place of those that were unknown at load.
  Problem typical(Problem problem) const;
  Workload workload_of(const Problem& likely) const;
  /// The choice, in float32 if bfloat16 does not suit the layer.
  KernelChoice within_limits(KernelChoice choice, const Problem& problem) const;
  /// Why oneDNN cannot give the exact sums of these integer weights, or null if it can.
  const char* refuse_onednn_integers() const;
  std::unique_ptr<Method> highway_method(Problem& problem, const Problem& likely) const;
  /// The constant weights, which it declines unless they are finite.
  Filter finite_filter() const;
  /// Quantized ones less their zero points, with no scales.
  Filter integer_filter() const;
  Packed pack_floats(kit::Host host, const Method& method) const;
  Packed pack_int8(Packing packing) const;

  kit::Node node_;
  std::size_t member_;
  Recipe recipe_;
  kit::Tensor weights_;
  const std::byte* constant_weights_ = nullptr;
  kit::Tensor stored_bias_;
  bool transposed_;
  std::int64_t groups_;
  const Backend* backend_;
  std::array<Lazy<Packed>, packing_count> packed_;
  onednn::PackedWeights packed_for_onednn_;
  Lazy<const char*> integer_refusal_;
  std::vector<float> bias_;
};

}  // namespace tenon::cpu::convolution
