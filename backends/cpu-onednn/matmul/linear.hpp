// Products of one input by constant weights, each with a bias, an activation and a second operand applied in cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "codes/values.hpp"
#include "elementwise/activation.hpp"
#include "matmul/weights.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

/// How a projection reads the node's first input.
struct LinearInput {
  enum class Form : std::uint8_t {
    real,
    /// int8 or uint8, for integer weights. The next two inputs, each optional, are its scale and its zero point.
    codes,
    /// The same, with weights in the place of the scale. The output is the sums, as int32.
    unscaled_codes,
    /// float32 that was dequantised from 8 bits with the scale `step`, for integer weights.
    multiples,
  };

  Form form = Form::real;
  float step = 1;

  bool reads(std::size_t input) const {
    return input == 0 || (input <= 2 && form == Form::codes) || (input == 2 && form == Form::unscaled_codes);
  }
  bool operator==(const LinearInput&) const = default;
};

/// output = activation(scale * input x weights + bias), then plus or times a tensor of the output's size.
struct Projection {
  enum class Combination : std::uint8_t { none, add, multiply };

  std::int64_t depth = 0;
  std::int64_t columns = 0;
  /// Packs the weights. It is handed the kernel's own node.
  std::function<std::shared_ptr<const Weights>(kit::Node)> pack;
  float scale = 1;
  std::vector<float> bias;  ///< Empty, or one for each column.
  Activation activation;
  Combination combination = Combination::none;
  std::size_t combined_input = 0;
  LinearInput input;
  std::optional<Coding> output_coding = std::nullopt;  ///< Set if the output is int8 or uint8, for a lone projection.
};

/// The nodes of a graph that one projection stands for.
struct ProjectionMatch {
  Projection projection;
  std::vector<kit::Node> members;   ///< The last gives the output.
  std::vector<kit::Tensor> inputs;  ///< Those that LinearInput describes.
  kit::Tensor combined;

  kit::Tensor output() const { return members.back().output(); }
};

/// Whether the node is a MatMul or a Gemm of real numbers whose left operand is not transposed.
bool multiplies_rows(kit::Node node);

/// The projection that a node is, if its weights and its bias are constants. `member` is its place in a fusion.
std::optional<Projection> find_projection(kit::Node node, std::size_t member);

/// Adds `factor` times a constant to the bias, if the constant is one row or one number.
bool add_to_bias(Projection& projection, kit::Node node, kit::Tensor constant, float factor = 1);

/// Writes one output for each projection. They all read the input in the same way.
std::unique_ptr<kit::Kernel> create_linear(kit::Node node, std::vector<Projection> projections);

}  // namespace tenon::cpu
