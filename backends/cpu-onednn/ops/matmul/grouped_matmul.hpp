// Matmuls in which each row chooses among several constant matrices, as tokens choose the experts of a MoE layer.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gemm/block_dots.hpp"
#include "gemm/weights.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

struct GroupedWeights {
  std::vector<std::shared_ptr<const Weights>> groups;
  /// Set if the input is to be quantized, and multiplied in int8.
  std::optional<BlockRows> input_blocks;
};

/// For the contrib plugin's GroupedMatMulNBits, of which QMoE is made.
kit::Refusal refuse_unless_packable_experts(kit::Node node);
GroupedWeights pack_quantized_experts(kit::Node node);

/// That operator, and GroupedMatMul.
void add_grouped_matmul_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
