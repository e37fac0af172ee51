// Attention in a statically quantized model: two int8 matmuls around a Softmax of floats, with every rounding that the
// model has between them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "int8/values.hpp"
#include "tenon/kit/attention.hpp"

namespace tenon::cpu {

struct QuantizedAttention {
  /// Integers, or floats that are rounded as they are read.
  struct Operand {
    /// Axis i of what the matmul reads is axis `order[i]` of the input. The input's last axis is one of the last two,
    /// and is the last for the queries.
    std::vector<std::int64_t> order;
    Quantization quantization;
  };

  /// A function of each score, or else a mask.
  struct Step {
    Activation activation;
    kit::ScoreStep mask = {};
  };

  std::array<Operand, 3> operands;  ///< The first three inputs: the queries, the keys and the values.
  float scale = 1;                  ///< Of the scores, beside the scales of the queries and the keys.
  std::vector<Step> steps;
  bool zeroes_nan = false;  ///< Weights that are NaN count as zero.
  Quantization weights;
  std::optional<Quantization> result;
  /// Set if that result is dequantized, and then stored as integers with these other parameters.
  std::optional<Quantization> stored_result;
  std::vector<std::int64_t> result_order;  ///< As that of the queries.
};

kit::KernelSteps quantized_attention_steps(QuantizedAttention attention);

}  // namespace tenon::cpu
