// Recognises matmuls by constant float or int8 weights, and registers the kernels for single nodes.
#include <algorithm>
#include <utility>

#include "int8/quantizers.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul/linear.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

bool is_constant_matrix(kit::Tensor weights) {
  return weights.is_constant() && weights.rank() == 2 && weights.count() > 0;
}

/// Whether each of these inputs is omitted, or is one 8-bit integer or float32.
bool are_single_numbers(kit::Node node, std::initializer_list<std::size_t> inputs) {
  return std::ranges::all_of(inputs, [node](std::size_t index) {
    const kit::Tensor input = node.input(index);
    return !input ||
           (input.is_sized() && input.count() == 1 && (is_8_bit(input.dtype()) || input.dtype() == DType::float32));
  });
}

/// A MatMulInteger or a QLinearMatMul on its own.
std::optional<Projection> find_lone_int8_projection(kit::Node node) {
  if (node.is("MatMulInteger")) {
    return find_integer_projection(node, 0);
  }
  const std::optional<Quantization> result = constant_quantization(node, 6);
  std::optional<Projection> projection = result && are_single_numbers(node, {1, 2})
                                             ? find_qlinear_projection(node, 0, {LinearInput::Form::quantized})
                                             : std::nullopt;
  if (projection) {
    projection->output_quantization = result;
  }
  return projection;
}

kit::Refusal refuse_int8_matmul(kit::Node node) {
  const bool is_per_tensor =
      node.is("MatMulInteger") ? are_single_numbers(node, {2, 3}) : are_single_numbers(node, {1, 2, 4, 5, 6, 7});
  return is_per_tensor || find_lone_int8_projection(node)
             ? ""
             : "takes 8-bit integers with one float32 scale and one zero point, or constant ones for each column of a "
               "constant matrix";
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
      .place = place,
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
  return {.depth = weights.size(place.is_transposed ? 1 : 0),
          .columns = weights.size(place.is_transposed ? 0 : 1),
          .place = place,
          .quantization = std::move(parameters),
          .input = input};
}

std::optional<Projection> find_integer_projection(kit::Node node, std::size_t member, std::vector<float> scales) {
  const kit::Tensor weights = node.input(1);
  if (!is_constant_matrix(weights) || !are_single_numbers(node, {2})) {
    return std::nullopt;
  }
  auto zero_points = channel_numbers(node, node.input(3), weights.size(1));
  const LinearInput input{scales.empty() ? LinearInput::Form::integers : LinearInput::Form::quantized};
  return zero_points
             ? std::optional(int8_projection(weights, {member, 1}, {std::move(scales), std::move(*zero_points)}, input))
             : std::nullopt;
}

std::optional<Projection> find_qlinear_projection(kit::Node node, std::size_t member, LinearInput input) {
  const kit::Tensor weights = node.input(3);
  if (!is_constant_matrix(weights) || !is_8_bit(weights.dtype())) {
    return std::nullopt;
  }
  auto scales = channel_numbers(node, node.input(4), weights.size(1));
  auto zero_points = channel_numbers(node, node.input(5), weights.size(1));
  if (!scales || !zero_points) {
    return std::nullopt;
  }
  return int8_projection(weights, {member, 3}, {std::move(*scales), std::move(*zero_points)}, input);
}

kit::KernelSteps linear_steps(std::optional<Projection> (*find)(kit::Node), const char* refusal) {
  return {
      .supports = [find, refusal](kit::Node node) { return find(node) ? "" : refusal; },
      .create = [find](kit::Node node,
                       void* backend) { return create_linear(node, Backend::from(backend), {find(node).value()}); },
  };
}

void add_matmul_kernels(kit::Registry& registry, std::unique_ptr<kit::Kernel> (*create_for_8_bit_activations)()) {
  const auto create = [](kit::Node node, void* backend) {
    std::optional<Projection> projection = find_float_projection(node, 0);
    return projection ? create_linear(node, Backend::from(backend), {std::move(*projection)})
                      : batched_matmul_steps().create(node, backend);
  };
  for (const char* op : {"MatMul", "Gemm"}) {
    registry.kernel(op, {.supports = refuse_unless_float, .create = create});
  }
  const auto create_int8 = [=](kit::Node node, void* backend) {
    std::optional<Projection> projection = find_lone_int8_projection(node);
    return projection ? create_linear(node, Backend::from(backend), {std::move(*projection)})
                      : create_for_8_bit_activations();
  };
  for (const char* op : {"MatMulInteger", "QLinearMatMul"}) {
    registry.kernel(op, {.supports = refuse_int8_matmul, .create = create_int8});
  }
}

}  // namespace tenon::cpu
