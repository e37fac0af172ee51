// Linear quantisation, and products of quantised matrices.
#include "shape_inference/rules/math/quantization.hpp"

#include "core/ops/math/families.hpp"

namespace tenon::math {
namespace {

constexpr std::string_view quantized_types = "int8|uint8|int16|uint16|int4|uint4|int2|uint2|float8|float4_e2m1";
constexpr std::string_view granularity =
    "A scale of one element serves the whole tensor. Otherwise there is one for each place along `axis`, which is not "
    "negative, or with `block_size` one for each block. The zero point has as many elements as the scale.";
constexpr std::string_view matrix_parameters =
    "A scale or zero point that is a list runs along the columns of the right factor, and along the rows of any other "
    "operand. Those of other ranks broadcast.";

Define with_granularity(Define definition) {
  return definition.attribute("axis", 1).attribute("block_size", 0).attribute("output_dtype", 0);
}

}  // namespace

void define_quantization(OpRegistry& registry) {
  const std::string types(quantized_types);
  with_granularity(
      registry.define("QuantizeLinear",
                      "x: float|int32, y_scale: float|int32|float8_e8m0, y_zero_point?: T -> y: T where T: " + types,
                      10))
      .attribute("precision", 0)
      .attribute("saturate", 1)
      .rule(rules::quantize)
      .form(std::string(granularity) + " `precision` is the number of the float type in which to divide.");
  with_granularity(
      registry.define("DequantizeLinear",
                      "x: T, x_scale: float|float8_e8m0, x_zero_point?: T -> y: float where T: int32|" + types, 10))
      .rule(rules::dequantize)
      .form(std::string(granularity));
  registry.define("DynamicQuantizeLinear", "x: float32 -> y: uint8, y_scale: float32, y_zero_point: uint8", 11)
      .rule(rules::dynamic_quantize);

  registry
      .define("MatMulInteger",
              "A: T1, B: T2, a_zero_point?: T1, b_zero_point?: T2 -> Y: int32 where T1: int8|uint8, T2: int8|uint8", 10)
      .rule(rules::integer_matmul)
      .form(std::string(matrix_parameters))
      .heavy();
  registry
      .define("QLinearMatMul",
              "a: T1, a_scale: S, a_zero_point: T1, b: T2, b_scale: S, b_zero_point: T2, y_scale: S, y_zero_point: T3 "
              "-> y: T3 where S: float, T1: int8|uint8|float8, T2: int8|uint8|float8, T3: int8|uint8|float8",
              10)
      .rule(rules::quantized_matmul)
      .form(std::string(matrix_parameters))
      .heavy();
}

}  // namespace tenon::math
