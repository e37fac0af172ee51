// Recognises matmuls by constant float or int8 weights, and registers the kernels for single nodes.
#include <cmath>
#include <utility>

#include "gemm/int8_weights.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul/linear.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

bool is_constant_matrix(kit::Tensor weights) {
  return weights.is_constant() && weights.rank() == 2 && weights.count() > 0;
}
bool is_one_number(kit::Tensor value) { return value.is_sized() && value.count() == 1; }

ConstantMatrix matrix_at(kit::Node owner, WeightsPlace place) {
  const kit::Tensor weights = kit::member_of(owner, place.member).input(place.input);
  return {owner, weights, weights.size(place.is_transposed ? 1 : 0), weights.size(place.is_transposed ? 0 : 1),
          place.is_transposed};
}

/// QLinearMatMul.
std::optional<Projection> find_requantized_projection(kit::Node node) {
  const kit::Tensor weights = node.input(3);
  const DType result_type = node.input(7).dtype();
  if (!is_constant_matrix(weights) || !is_8_bit(weights.dtype()) || !is_8_bit(node.input(0).dtype()) ||
      !is_8_bit(result_type) || node.input(1).dtype() != DType::float32 || !is_one_number(node.input(1)) ||
      !is_one_number(node.input(2))) {
    return std::nullopt;
  }
  auto scales = channel_numbers(node, node.input(4), weights.size(1));
  auto zero_points = channel_numbers(node, node.input(5), weights.size(1));
  const std::optional<float> result_scale = kit::scalar_constant(node, node.input(6));
  const auto result_zero_point = channel_numbers(node, node.input(7), 1);
  if (!scales || !zero_points || !result_scale || !std::isnormal(*result_scale) || !result_zero_point) {
    return std::nullopt;
  }
  Projection projection =
      int8_projection(weights, {0, 3}, {std::move(*scales), std::move(*zero_points)}, {LinearInput::Form::quantized});
  projection.output_quantization = {*result_scale,
                                    static_cast<std::int32_t>(result_zero_point->front()) + uint8_shift(result_type),
                                    uint8_shift(result_type)};
  return projection;
}

}  // namespace

bool multiplies_rows(kit::Node node) {
  return (node.is("MatMul") || (node.is("Gemm") && !node.flag("transA"))) && is_float32_or_16(node.input(0).dtype());
}

std::optional<Projection> find_float_projection(kit::Node node, std::size_t member) {
  if (!multiplies_rows(node) || !is_constant_matrix(node.input(1))) {
    return std::nullopt;
  }
  const WeightsPlace place{member, 1, node.is("Gemm") && node.flag("transB")};
  Projection projection{
      .depth = node.input(1).size(place.is_transposed ? 1 : 0),
      .columns = node.input(1).size(place.is_transposed ? 0 : 1),
      .pack = [place](kit::Node owner) { return pack_float_weights(matrix_at(owner, place)); },
      .scale = node.is("Gemm") ? node.real("alpha") : 1,
  };
  if (node.input(2) && node.real("beta") != 0) {
    const std::optional<std::vector<float>> bias = channel_numbers(node, node.input(2), projection.columns);
    if (!bias) {
      return std::nullopt;
    }
    projection.add_to_bias(*bias, node.real("beta"));
  }
  return projection;
}

Projection int8_projection(kit::Tensor weights, WeightsPlace place, ChannelQuantization parameters, LinearInput input) {
  const auto pack = [place, parameters = std::move(parameters)](kit::Node owner) {
    return pack_int8_weights(matrix_at(owner, place), parameters.scales, parameters.zero_points);
  };
  return {weights.size(place.is_transposed ? 1 : 0), weights.size(place.is_transposed ? 0 : 1), pack, input};
}

std::optional<Projection> find_integer_projection(kit::Node node, std::size_t member, std::vector<float> scales) {
  const kit::Tensor weights = node.input(1);
  if (!is_constant_matrix(weights) || (node.input(2) && !is_one_number(node.input(2)))) {
    return std::nullopt;
  }
  auto zero_points = channel_numbers(node, node.input(3), weights.size(1));
  const LinearInput input{scales.empty() ? LinearInput::Form::integers : LinearInput::Form::quantized};
  return zero_points
             ? std::optional(int8_projection(weights, {member, 1}, {std::move(scales), std::move(*zero_points)}, input))
             : std::nullopt;
}

kit::KernelSteps linear_steps(std::optional<Projection> (*find)(kit::Node), const char* refusal) {
  return {
      .supports = [find, refusal](kit::Node node) { return find(node) ? "" : refusal; },
      .create = [find](kit::Node node, void* /*backend*/) { return create_linear(node, {find(node).value()}); },
  };
}

void add_matmul_kernels(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* /*backend*/) {
    std::optional<Projection> projection = find_float_projection(node, 0);
    return projection ? create_linear(node, {std::move(*projection)}) : create_batched_matmul();
  };
  for (const char* op : {"MatMul", "Gemm"}) {
    registry.kernel(op, {.supports = refuse_unless_float, .create = create});
  }
  registry.kernel("MatMulInteger", linear_steps([](kit::Node node) { return find_integer_projection(node, 0); },
                                                "takes a constant matrix, and one zero point for the input"));
  registry.kernel("QLinearMatMul", linear_steps(find_requantized_projection,
                                                "takes a constant matrix of 8-bit integers, one float32 scale for the "
                                                "input, and a constant one for the output"));
}

}  // namespace tenon::cpu
