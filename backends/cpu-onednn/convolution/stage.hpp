// Finds what can be fused into a convolution.
#pragma once

#include <optional>
#include <vector>

#include "convolution/quantization.hpp"

namespace tenon::cpu::convolution {

/// A convolution and the nodes around it that its kernel can compute as well.
struct Stage {
  std::vector<kit::Node> members;  ///< The convolution is first.
  Recipe recipe;
  kit::Tensor addend;
  kit::Tensor output;

  kit::Node conv() const { return members.front(); }
  bool has_constant_weights() const {
    return recipe.quantized || (conv().input(1).is_constant() && (!conv().input(2) || conv().input(2).is_constant()));
  }
};

/// Nothing unless the node is a convolution that this backend runs.
std::optional<Stage> match_stage(const kit::Graph& graph, const Steps& steps, kit::Node conv);

}  // namespace tenon::cpu::convolution
