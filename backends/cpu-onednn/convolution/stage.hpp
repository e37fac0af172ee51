// Finds what can be fused into a convolution.
#pragma once

#include <optional>
#include <unordered_set>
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
  /// Whether the stage can store its output as codes, and take its addend so.
  bool writes_codes() const;
  bool reads_codes() const;
};

/// The nodes that belong to other stages.
using Taken = std::unordered_set<const tenon_node*>;

/// Nothing unless the node is a convolution that this backend runs.
std::optional<Stage> match_stage(const kit::Graph& graph, const Codings& codings, const Taken& taken, kit::Node conv);

}  // namespace tenon::cpu::convolution
