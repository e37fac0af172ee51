// Products of one input by constant weights, each with a bias, an activation and a second operand applied in cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "elementwise/activation.hpp"
#include "matmul/weights.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

/// output = activation(scale * input x weights + bias), then plus or times a tensor of the output's size.
struct Projection {
  enum class Combination : std::uint8_t { none, add, multiply };

  std::int64_t depth = 0;
  std::int64_t columns = 0;
  /// Packs the weights. It is handed the kernel's own node.
  std::function<std::unique_ptr<Weights>(kit::Node, WeightMemory&)> pack;
  float scale = 1;
  std::vector<float> bias;  ///< Empty, or one for each column.
  Activation activation;
  Combination combination = Combination::none;
  std::size_t combined_input = 0;
};

/// The projection that a node is, if its weights and its bias are constants. `member` is its place in a fusion.
std::optional<Projection> find_projection(kit::Node node, std::size_t member);

/// Adds `factor` times a constant to the bias, if the constant is one row or one number.
bool add_to_bias(Projection& projection, kit::Node node, kit::Tensor constant, float factor = 1);

/// Reads the node's first input, and writes one output for each projection.
std::unique_ptr<kit::Kernel> create_linear(kit::Node node, std::vector<Projection> projections, void* backend);

}  // namespace tenon::cpu
