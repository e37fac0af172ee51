// The weights of a linear layer, packed for oneDNN's matmul.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "onednn/descriptors.hpp"
#include "ops/matmul/linear.hpp"

namespace tenon::cpu {

struct OnednnWeights {
  onednn::MemoryDesc format;
  WeightBuffer data = nullptr;
  /// If it is not 0, so many rows share each of the scales and zero points, which are [blocks][columns].
  std::int64_t block = 0;
  std::vector<float> scales = {};
  std::vector<std::uint8_t> zero_points = {};
};

/// Describes the projection's matmul by weights that have no data yet, and may leave their format open.
using DescribeMatMul = std::function<onednn::PrimitiveDesc(const OnednnWeights&)>;

/// Null if oneDNN has no fast code for them. 8-bit weights become int8. Nodes that read the same constants share one
/// packing, in the format that the first of them chose.
std::shared_ptr<const OnednnWeights> pack_for_onednn(kit::Node node, const Projection& projection,
                                                     Arithmetic arithmetic, const DescribeMatMul& describe);

}  // namespace tenon::cpu
