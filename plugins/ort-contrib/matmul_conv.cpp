// Matmuls and convolutions, fused with what comes before or after them.
#include <algorithm>
#include <numeric>

#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

/// With `batch_follows_rows`, the first axis holds the rows, and the batch axes come after it.
kit::Tensor arrange(const kit::Builder& builder, kit::Tensor matrix, bool batch_follows_rows, bool is_transposed) {
  if ((!batch_follows_rows && !is_transposed) || known_rank("a transposed operand", matrix) < 2) {
    return matrix;
  }
  Integers order(matrix.rank());
  std::iota(order.begin(), order.end(), 0);
  if (batch_follows_rows) {
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (is_transposed) {
    std::iter_swap(order.end() - 2, order.end() - 1);
  }
  return builder.op("Transpose", {matrix}, {{"perm", order}});
}

void decompose_fused_matmul(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor left = arrange(builder, node.input(0), node.flag("transBatchA"), node.flag("transA"));
  const kit::Tensor right = arrange(builder, node.input(1), node.flag("transBatchB"), node.flag("transB"));
  const kit::Tensor result = builder.op("MatMul", {left, right});
  const float alpha = node.real("alpha");
  builder.replace(node.output(),
                  alpha == 1 ? result : builder.op("Mul", {result, builder.scalar(alpha, result.dtype())}));
}

/// Empty for none.
std::string activation_of(kit::Node node) { return std::string(node.has("activation") ? node.text("activation") : ""); }

void decompose_fused_gemm(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor result = builder.op("Gemm", {node.input(0), node.input(1), node.input(2)},
                                        {{"alpha", node.real("alpha")},
                                         {"beta", node.real("beta")},
                                         {"transA", node.integer("transA")},
                                         {"transB", node.integer("transB")}});
  std::vector<kit::Attribute> settings;
  for (const char* name : {"alpha", "beta", "gamma"}) {
    if (const std::string key = kit::message("activation_", name); node.has(key.c_str())) {
      settings.emplace_back(name, node.real(key.c_str()));
    }
  }
  const std::string activation = activation_of(node);
  builder.replace(node.output(), activation.empty() ? result : builder.op(activation.c_str(), {result}, settings));
}

kit::Tensor activate_convolution(const kit::Builder& builder, kit::Node node, kit::Tensor value) {
  const std::string activation(node.text("activation"));
  const auto parameters = node.has("activation_params") ? node.reals("activation_params") : std::span<const float>();
  const bool has_two = activation == "Clip" || activation == "HardSigmoid";
  const std::size_t needed = (has_two ? 2 : 0) + (activation == "LeakyRelu" ? 1 : 0);
  if (parameters.size() != needed) {
    kit::invalid("activation_params must have ", needed, " values for ", activation, ", got ", parameters.size());
  }
  if (activation == "Clip") {
    return builder.op(
        "Clip", {value, builder.scalar(parameters[0], value.dtype()), builder.scalar(parameters[1], value.dtype())});
  }
  std::vector<kit::Attribute> settings;
  for (const float parameter : parameters) {
    settings.emplace_back(settings.empty() ? "alpha" : "beta", parameter);
  }
  return builder.op(activation.c_str(), {value}, settings);
}

void decompose_fused_conv(const kit::Builder& builder, kit::Node node) {
  std::vector<kit::Attribute> settings = window_settings(node);
  settings.emplace_back("group", node.integer("group"));
  const kit::Tensor sum =
      plus(builder, builder.op("Conv", {node.input(0), node.input(1), node.input(2)}, settings), node.input(3));
  builder.replace(node.output(), activation_of(node).empty() ? sum : activate_convolution(builder, node, sum));
}

struct Quantized {
  kit::Tensor values;
  kit::Tensor scale;
  kit::Tensor zero_point;
};

kit::Tensor dequantized_matmul(const kit::Builder& builder, const Quantized& left, const Quantized& right,
                               kit::Tensor bias) {
  const kit::Tensor sums = builder.op("MatMulInteger", {left.values, right.values, left.zero_point, right.zero_point});
  const kit::Tensor scale =
      builder.op("Mul", {builder.cast(left.scale, DType::float32), builder.cast(right.scale, DType::float32)});
  const kit::Tensor result = builder.op("Mul", {builder.cast(sums, DType::float32), scale});
  return plus(builder, builder.cast(result, right.scale.dtype()), bias);
}

void decompose_integer_to_float(const kit::Builder& builder, kit::Node node) {
  builder.replace(node.output(), dequantized_matmul(builder, {node.input(0), node.input(2), node.input(4)},
                                                    {node.input(1), node.input(3), node.input(5)}, node.input(6)));
}

void decompose_dynamic_quantize(const kit::Builder& builder, kit::Node node) {
  const std::vector<kit::Tensor> left = builder.node("", "DynamicQuantizeLinear", {node.input(0)}, {}, 3);
  builder.replace(node.output(), dequantized_matmul(builder, {left[0], left[1], left[2]},
                                                    {node.input(1), node.input(2), node.input(3)}, node.input(4)));
}

kit::Definition scaled_matmul(const char* name, const char* signature) {
  return kit::Definition(domain, name, signature)
      .attribute("alpha", 1.0F)
      .attribute("transA", 0)
      .attribute("transB", 0);
}

}  // namespace

void add_matmul_conv(kit::Registry& registry) {
  registry.add(scaled_matmul("FusedMatMul", "a: T, b: T -> output: T where T: float")
                   .attribute("transBatchA", 0)
                   .attribute("transBatchB", 0)
                   .decomposition(decompose_fused_matmul));
  registry.add(scaled_matmul("FusedGemm", "a: T, b: T, c?: T -> output: T where T: float")
                   .attribute("beta", 1.0F)
                   .optional("activation", TENON_ATTRIBUTE_STRING)
                   .optional("activation_alpha", TENON_ATTRIBUTE_FLOAT)
                   .optional("activation_beta", TENON_ATTRIBUTE_FLOAT)
                   .optional("activation_gamma", TENON_ATTRIBUTE_FLOAT)
                   .decomposition(decompose_fused_gemm));
  registry.add(
      kit::Definition(domain, "FusedConv", "input: T, weight: T, bias?: T, residual?: T -> output: T where T: float")
          .attribute("group", 1)
          .attribute("auto_pad", "NOTSET")
          .optional("kernel_shape", TENON_ATTRIBUTE_INTS)
          .optional("strides", TENON_ATTRIBUTE_INTS)
          .optional("dilations", TENON_ATTRIBUTE_INTS)
          .optional("pads", TENON_ATTRIBUTE_INTS)
          .optional("activation", TENON_ATTRIBUTE_STRING)
          .optional("activation_params", TENON_ATTRIBUTE_FLOATS)
          .decomposition(decompose_fused_conv));
  registry.add(kit::Definition(domain, "MatMulIntegerToFloat",
                               "a: A, b: B, a_scale: T, b_scale: T, a_zero_point?: A, b_zero_point?: B, bias?: T "
                               "-> output: T where A: int8|uint8, B: int8|uint8, T: float")
                   .decomposition(decompose_integer_to_float));
  registry.add(kit::Definition(domain, "DynamicQuantizeMatMul",
                               "a: float32, b: B, b_scale: float32, b_zero_point?: B, bias?: float32 "
                               "-> output: float32 where B: int8|uint8")
                   .decomposition(decompose_dynamic_quantize));
}

}  // namespace tenon::ort_contrib
