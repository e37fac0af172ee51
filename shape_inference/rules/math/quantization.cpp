// How scales and zero points must fit the tensors that they quantize.
#include "shape_inference/rules/math/quantization.hpp"

#include "shape_inference/rules/math/linear_algebra.hpp"
#include "shape_inference/rules/math/operands.hpp"

namespace tenon::rules {
namespace {

constexpr std::size_t scale_input = 1;
constexpr std::size_t zero_point_input = 2;

/// The type that an attribute gives, in which 0 stands for `fallback`.
DType chosen_dtype(const Rule& rule, std::string_view name, DType fallback) {
  return rule.attributes().integer(name) == 0 ? fallback : dtype_attribute(rule, name);
}

void require_zero_point_like_scale(Rule& rule) {
  if (!rule.has_input(zero_point_input)) {
    return;
  }
  const Shape& scale = rule.shape(scale_input);
  const Shape& zero_point = rule.shape(zero_point_input);
  if (scale.size() != zero_point.size()) {
    require_single(rule, scale_input, "a scale of another rank than the zero point");
    require_single(rule, zero_point_input, "a zero point of another rank than the scale");
    return;
  }
  for (std::size_t axis = 0; axis < scale.size(); ++axis) {
    rule.require_equal("the sizes of the scale and the zero point", scale[axis], zero_point[axis]);
  }
}

void require_scale_per_block(Rule& rule, std::int64_t blocked_axis, std::int64_t block_size) {
  const Shape& shape = rule.shape(0);
  const Shape& scale = rule.require_rank("a blocked scale", scale_input, rule.rank(0));
  for (std::int64_t axis = 0; axis < rule.rank(0); ++axis) {
    if (axis == blocked_axis) {
      rule.require_equal("the numbers of blocks and of scales", ceil_divide(shape[axis], block_size), scale[axis]);
    } else {
      rule.require_equal("the sizes of the input and of a blocked scale", shape[axis], scale[axis]);
    }
  }
}

/// One scale serves the whole tensor, whatever `axis` says.
void infer_granularity(Rule& rule) {
  const std::int64_t block_size = rule.attributes().integer("block_size");
  rule.require_at_least("block_size", block_size, 0);
  rule.set_shape(0, rule.shape(0));
  require_zero_point_like_scale(rule);

  const std::int64_t rank = rule.rank(0);
  const std::int64_t given_axis = rule.attributes().integer("axis");
  const Dim scale_count = product(rule.shape(scale_input));
  const bool has_axis = given_axis >= -rank && given_axis < rank;
  const bool is_blocked = block_size > 0 && rule.rank(scale_input) >= (rank > 1 ? 2 : 1);
  const std::int64_t axis = has_axis || is_blocked ? Rule::axis(given_axis, rank) : 0;
  rule.resolve("axis", axis);
  if (is_blocked) {
    require_scale_per_block(rule, axis, block_size);
  } else if (rule.rank(scale_input) > 1) {
    invalid("the scale must have rank 0 or 1 unless block_size is set, got {}", rule.rank(scale_input));
  } else if (has_axis && block_size == 0) {
    const Dim& size = rule.shape(0)[axis];
    rule.require(either(equal(scale_count, size), equal(scale_count, 1)),
                 "there must be one scale, or one for each of the {} places along the axis, got {}",
                 {size, scale_count});
  } else {
    rule.require(equal(scale_count, 1), "there must be one scale, as axis {} and block_size {} suit no other, got {}",
                 {given_axis, block_size, scale_count});
  }
}

enum class ParameterAxis : std::uint8_t { rows, columns };

/// A scale or zero point of a matmul's operand: one value, a list of them, or a shape that broadcasts.
void require_parameter(Rule& rule, std::string_view what, std::size_t input, Shape matrices, ParameterAxis along) {
  if (!rule.has_input(input)) {
    return;
  }
  if (matrices.size() < 2) {
    require_single(rule, input, what);
    return;
  }
  Shape shape = rule.shape(input);
  if (shape.size() == 1 && along == ParameterAxis::rows) {
    shape.emplace_back(1);
  }
  matrices[matrices.size() - (along == ParameterAxis::rows ? 1 : 2)] = 1;
  rule.require_broadcast_to(what, shape, matrices);
}

}  // namespace

void quantize(Rule& rule) {
  const bool has_zero_point = rule.has_input(zero_point_input);
  const DType target = chosen_dtype(rule, "output_dtype", has_zero_point ? rule.dtype(zero_point_input) : DType::uint8);
  if (has_zero_point && target != rule.dtype(zero_point_input)) {
    invalid("output_dtype and the zero point's type must match, got {} and {}", target, rule.dtype(zero_point_input));
  }
  const bool is_small_float = is_float(target) && bits_of(target) <= 8 && target != DType::float8_e8m0;
  if (!is_small_float && (!is_integer(target) || bits_of(target) > 16)) {
    invalid("output_dtype must be an integer of up to 16 bits or a signed float of up to 8, got {}", target);
  }
  rule.set_dtype(0, target);

  const DType scale = rule.dtype(scale_input);
  const DType precision = chosen_dtype(rule, "precision", is_arithmetic_float(scale) ? scale : DType::float32);
  if (!is_arithmetic_float(precision)) {
    invalid("precision must be a float of 16 bits or more, got {}", precision);
  }
  rule.resolve("precision", static_cast<std::int64_t>(precision));
  infer_granularity(rule);
}

void dequantize(Rule& rule) {
  const DType target = chosen_dtype(rule, "output_dtype", rule.dtype(scale_input));
  if (!is_arithmetic_float(target)) {
    invalid("output_dtype, which defaults to the scale's type, must be a float of 16 bits or more, got {}", target);
  }
  rule.set_dtype(0, target);
  infer_granularity(rule);
}

void dynamic_quantize(Rule& rule) {
  rule.set_shape(1, {});
  rule.set_shape(2, {});
  rule.set_shape(0, rule.shape(0));
}

void integer_matmul(Rule& rule) {
  matmul(rule);
  require_parameter(rule, "a_zero_point", 2, rule.shape(0), ParameterAxis::rows);
  require_parameter(rule, "b_zero_point", 3, rule.shape(1), ParameterAxis::columns);
}

void quantized_matmul(Rule& rule) {
  const Shape& left = rule.shape(0);
  const Shape& right = rule.shape(3);
  const Shape shape = matmul_shape(rule, left, right);
  rule.set_shape(0, shape);
  require_parameter(rule, "a_scale", 1, left, ParameterAxis::rows);
  require_parameter(rule, "a_zero_point", 2, left, ParameterAxis::rows);
  require_parameter(rule, "b_scale", 4, right, ParameterAxis::columns);
  require_parameter(rule, "b_zero_point", 5, right, ParameterAxis::columns);
  const Shape matrices = left.size() > 1 && right.size() > 1 ? shape : Shape{};
  require_parameter(rule, "y_scale", 6, matrices, ParameterAxis::rows);
  require_parameter(rule, "y_zero_point", 7, matrices, ParameterAxis::rows);
}

}  // namespace tenon::rules
