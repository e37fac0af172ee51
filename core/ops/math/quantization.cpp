// Linear quantization, and quantized matmuls.
#include "shape_inference/rules/math/quantization.hpp"

#include "core/ops/math/families.hpp"
#include "shape_inference/rules/math/packing.hpp"

namespace tenon::math {
namespace {

constexpr std::string_view quantized_types = "int8|uint8|int16|uint16|int4|uint4|int2|uint2|float8|float6|float4_e2m1";
constexpr std::string_view granularity =
    "A scale of one element serves the whole tensor. Otherwise there is one for each place along `axis`, which is not "
    "negative, or with `block_size` one for each block. The zero point has as many elements as the scale.";
constexpr std::string_view matrix_parameters =
    "A scale or zero point that is a list runs along the columns of the right operand, and along the rows of any other "
    "operand. Those of other ranks broadcast.";

Define with_granularity(Define definition) {
  return with_float6_revision(definition).attribute("axis", 1).attribute("block_size", 0).attribute("output_dtype", 0);
}

Define with_digit_groups(Define definition) {
  return definition.attribute("axis", -1)
      .optional("bits", TENON_ATTRIBUTE_INT)
      .optional("radix", TENON_ATTRIBUTE_INT)
      .optional("group_size", TENON_ATTRIBUTE_INT)
      .form("`axis` is not negative. `radix` and `group_size` are always there, and a group takes `group_bits` bits.");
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
      .rule(rules::dynamic_quantize)
      .revision("An input of zeros has the scale 1. Every node needs this revision.",
                [](const Builder& /*types*/, const Node& /*node*/) { return true; });
  with_digit_groups(registry.define("Pack", "X: uint8 -> Y: uint8|uint32", 29))
      .attribute("output_type", TENON_UINT8)
      .rule(rules::pack);
  with_digit_groups(registry.define("Unpack", "X: uint8|uint32, count!: int64 -> Y: uint8", 29)).rule(rules::unpack);
  registry.define("DequantizePacked", "x: uint8 -> y: float", 29)
      .required("format", TENON_ATTRIBUTE_STRING)
      .required("shape", TENON_ATTRIBUTE_INTS)
      .attribute("output_dtype", TENON_FLOAT32)
      .rule(rules::dequantize_packed)
      .form("`x` holds whole blocks, each of `block_size` elements.");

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
