// Finds what can be fused into each convolution, and groups the results into the blocks that run as one kernel.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/convolution/layer.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu::convolution {

/// A convolution and the nodes around it that its kernel computes as well.
struct Stage {
  std::vector<kit::Node> members;  ///< The convolution is first.
  Recipe recipe;
  kit::Tensor addend;
  kit::Tensor output;

  kit::Node conv() const { return members.front(); }
  bool has_constant_weights() const;
  /// Whether the stage can store its output quantized, and take its addend so.
  bool writes_quantized() const;
  bool reads_quantized() const;
  /// Likewise for bfloat16, where that costs no conversion.
  bool writes_bfloat16(const Backend& backend) const;
  bool reads_bfloat16(const Backend& backend) const;
};

/// One stage, or a depthwise stage with a stage on either side of it, or on both.
struct StageBlock {
  std::vector<Stage> stages;
  std::size_t depthwise = 0;
};

/// In running order. No two have a member in common.
std::vector<StageBlock> find_blocks(const kit::Graph& graph);

}  // namespace tenon::cpu::convolution
