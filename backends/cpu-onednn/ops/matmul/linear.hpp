// Linear layers: matmuls of one input by constant weights, each with a bias and an epilogue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "gemm/block_dots.hpp"
#include "gemm/block_weights.hpp"
#include "gemm/epilogue.hpp"
#include "gemm/weights.hpp"
#include "int8/parameters.hpp"
#include "ops/backend.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {

/// How a projection reads the node's first input. All forms but the first meet int8 weights.
struct LinearInput {
  enum class Form : std::uint8_t {
    floats,
    /// int8 or uint8. The next two inputs, each optional, are its scale and its zero point.
    quantized,
    /// The same, with the weights in the place of the scale. The output is the sums, as int32.
    integers,
    /// int8 or uint8 with `quantization`, or float32 that is to be rounded to it.
    calibrated,
  };

  Form form = Form::floats;
  Quantization quantization = {};
  /// For floats: set if they are quantized in such blocks first.
  std::optional<BlockRows> blocks = std::nullopt;
  /// For `calibrated`: whether the input is the result of a DequantizeLinear with that quantization.
  bool is_dequantized = false;

  bool reads(std::size_t input) const {
    return input == 0 || (input <= 2 && form == Form::quantized) || (input == 2 && form == Form::integers);
  }
  bool operator==(const LinearInput&) const = default;
};

/// Where a projection's constant matrix is: an input of a member of its fusion, or of its only node.
struct WeightsPlace {
  std::size_t member = 0;
  std::size_t input = 0;
  bool is_transposed = false;
};

/// The entry of a WeightKey that tells one library's packing of a matrix from another's.
inline constexpr std::size_t packing_format_entry = 10;

/// One library's way to pack weights that are quantized in blocks.
struct BlockPacker {
  std::uintptr_t format;  ///< Tells its packings from those of other packers.
  std::function<std::shared_ptr<const void>(const BlockMatrix&)> pack;
};

/// One output of a linear layer: epilogue(scale * input x weights + bias).
struct Projection {
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  /// Of weights that are floats, or that are 8-bit integers with this quantization.
  WeightsPlace place = {};
  ChannelQuantization quantization = {};
  /// Set if the weights are quantized in blocks. It is handed the kernel's own node, and gives what the packer makes of
  /// them, for this node or for an earlier one.
  std::function<std::shared_ptr<const void>(kit::Node, const BlockPacker&)> pack_blocks = nullptr;
  LinearInput input = {};
  float scale = 1;
  std::vector<float> bias = {};  ///< Empty, or one for each column.
  Epilogue epilogue = {};
  std::optional<std::size_t> addend_input = std::nullopt;
  std::optional<Quantization> output_quantization = std::nullopt;  ///< Set if the output is int8 or uint8.
  /// Set in the first of two projections if they have one output, the product of their results, as in SwiGLU.
  bool is_gate = false;
  /// If not empty, the element of a row of floats that each row of the weights meets.
  std::vector<std::int32_t> input_order = {};
  /// Whether its results decide a shape or an index, and so take no lower precision.
  bool is_exact = false;
  /// Whether all the readers of its output round it to bfloat16, so that it may as well be stored so.
  bool narrows_output = false;

  ConstantMatrix matrix_in(kit::Node owner) const {
    return {owner, kit::member_of(owner, place.member).input(place.input), depth, columns, place.is_transposed};
  }
  bool reads_like(const Projection& other) const {
    return input == other.input && input_order == other.input_order && !pack_blocks == !other.pack_blocks;
  }
  /// Adds `factor` times a number for each column.
  void add_to_bias(const std::vector<float>& numbers, float factor = 1);
};

/// Whether the node is a floating-point MatMul or Gemm whose left operand is not transposed.
bool multiplies_rows(kit::Node node);
/// MatMulNBits or MatMulBnb4.
bool is_block_matmul(kit::Node node);

// Each of these gives the projection that a node is, if it has constant weights of a form that it can pack. `member` is
// the node's place in a fusion.

std::optional<Projection> find_float_projection(kit::Node node, std::size_t member);
std::optional<Projection> find_block_projection(kit::Node node, std::size_t member);
/// For MatMulInteger. With scales, one for each column, the results are float32.
std::optional<Projection> find_integer_projection(kit::Node node, std::size_t member, std::vector<float> scales = {});
/// For QLinearMatMul, whose results are float32 unless the caller sets an output quantization.
std::optional<Projection> find_qlinear_projection(kit::Node node, std::size_t member, LinearInput input);
/// For the DequantizeLinear of a matrix of 2, 4 or 8 bits, by which floats are multiplied.
std::optional<Projection> find_weight_only_projection(kit::Node dequantizer, std::size_t member, bool is_transposed);

Projection int8_projection(kit::Tensor weights, WeightsPlace place, ChannelQuantization parameters, LinearInput input);

/// The choice holds for all the sizes of `input`, so that they share one packing of the weights.
KernelChoice choose_for_linear(const Backend& backend, kit::Tensor input, std::span<const Projection> projections);

/// Writes one output for each projection but a gate. They all read the input in the same way, and either all or none
/// narrow their outputs.
std::unique_ptr<kit::Kernel> create_linear(kit::Node node, const Backend& backend, std::vector<Projection> projections);

/// The kernel for single nodes that are the projection which `find` gives. It declines the others with this reason.
kit::KernelSteps linear_steps(std::optional<Projection> (*find)(kit::Node), const char* refusal);

}  // namespace tenon::cpu
