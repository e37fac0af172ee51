// What follows the sums of a matmul or a convolution while they are still in registers or in the cache.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gemm/gemm.hpp"
#include "simd/activation.hpp"

namespace tenon::cpu {

class Weights;

/// The members are in running order. Kernels add an addend and clamp in registers, and `finish` does the rest.
struct Epilogue {
  /// A quantized model rounds a matmul's sums to 8 bits, and only then adds the bias. Only `multiply` does this.
  struct Requantization {
    Quantization quantization;
    std::vector<float> bias = {};  ///< Empty, or one for each column.
  };

  std::optional<Requantization> requantization;
  std::optional<Clamp> clamp;
  std::vector<Activation> activations;
  /// If set, the addend is not added in registers, but meets the results here, in an Add or a Mul.
  Loop combine = nullptr;
  std::vector<Activation> late_activations;
  /// Set if the last step is a fake quantization with these parameters, or a table that ends with one.
  std::optional<Quantization> quantization;

  /// Rounds results to these parameters, if there are any and storing them in this output does not.
  static Epilogue rounding(kit::Tensor output, std::optional<Quantization> parameters) {
    return parameters && !is_8_bit(output.dtype()) ? Epilogue{Requantization{*parameters}} : Epilogue();
  }

  /// Adds an activation at the end. A Relu or a Clip that comes first becomes the clamp.
  void append(const Activation& activation);

  /// For results that are about to be stored quantized, which rounds them too: drops that step, unless it is a table.
  Quantization take_quantization();

  bool is_empty() const { return !requantization && !clamp && !needs_finish(); }
  bool needs_finish() const { return combine != nullptr || !activations.empty(); }
  /// The addend, if kernels are to add it in registers.
  const float* early(const float* addend) const { return combine != nullptr ? nullptr : addend; }
  /// Completes a block that a kernel has just stored. The addend has the same stride.
  void finish(float* block, const float* addend, std::int64_t rows, std::int64_t columns, std::int64_t stride) const;
};

/// Gives the Gemm the epilogue's clamp and addend, runs it, and finishes the results. The addend may be null. It and
/// the result may be bfloat16, or quantized if the epilogue adds it late.
void multiply(Gemm& gemm, const Weights& weights, std::int64_t first_column, const Epilogue& epilogue,
              const Source& addend);

}  // namespace tenon::cpu
