// Finds what can be fused into a convolution.
#pragma once

#include <optional>
#include <vector>

#include "convolution/layer.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu::convolution {

/// A convolution and the nodes after it that its kernel can compute as well.
struct Stage {
  std::vector<kit::Node> members;  ///< In running order, so the convolution is first.
  Tail tail;
  kit::Tensor addend;

  kit::Node conv() const { return members.front(); }
  kit::Tensor output() const { return members.back().output(); }
};

/// Nothing unless the node is a convolution that this backend runs.
std::optional<Stage> match_stage(const kit::Graph& graph, kit::Node conv);

}  // namespace tenon::cpu::convolution
