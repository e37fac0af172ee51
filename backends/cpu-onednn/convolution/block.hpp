// Groups the convolutions of a graph into the blocks that run as one kernel.
#pragma once

#include <cstddef>
#include <vector>

#include "convolution/stage.hpp"

namespace tenon::cpu::convolution {

/// One stage, or a depthwise stage with a stage on either side of it, or on both.
struct Block {
  std::vector<Stage> stages;
  std::size_t depthwise = 0;
};

/// In running order. No two have a member in common.
std::vector<Block> find_blocks(const kit::Graph& graph);

}  // namespace tenon::cpu::convolution
