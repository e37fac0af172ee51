// Attention as the operations of cuDNN's graph API that its flash attention engines match. It needs no device.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "cudnn/engines.hpp"

namespace tenon::cuda {

/// All that decides an algorithm.
struct FusedAttention {
  /// The numbers of the graph's operands.
  enum Operand : std::size_t { result = OperationGraph::result, query, key, value, array_count };
  static constexpr std::size_t bias_operand = array_count;

  /// [batch, heads, positions, features], or for the bias [batch, heads, queries, keys], where sizes may be 1.
  struct Array {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;

    auto operator<=>(const Array&) const = default;
  };

  DType dtype;  ///< float16 or bfloat16.
  float scale;
  /// Whether query i sees only the keys up to i.
  bool is_causal = false;
  std::array<Array, array_count> arrays;
  std::optional<Array> bias;

  auto operator<=>(const FusedAttention&) const = default;
};

OperationGraph graph_of(const FusedAttention& attention);

/// Every engine for attention is compiled.
inline EngineRules rules_for(const FusedAttention& attention, Precision precision) {
  return {attention.dtype, precision, true, false};
}

}  // namespace tenon::cuda
