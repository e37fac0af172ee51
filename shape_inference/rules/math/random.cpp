// The types and shapes of random draws.
#include "shape_inference/rules/math/random.hpp"

#include "shape_inference/rules/math/operands.hpp"

namespace tenon::rules {
namespace {

DType drawn_dtype(const Rule& rule) {
  return rule.attributes().has("dtype") ? dtype_attribute(rule, "dtype") : rule.dtype(0);
}

}  // namespace

void random_reals(Rule& rule) {
  const DType dtype = drawn_dtype(rule);
  if (!is_arithmetic_float(dtype)) {
    invalid("dtype must be a float of 16 bits or more, got {}", dtype);
  }
  rule.set_dtype(0, dtype);
  if (rule.has_input(0)) {
    rule.set_shape(0, rule.shape(0));
    return;
  }
  const Integers& sizes = rule.attributes().integers("shape");
  for (const std::int64_t size : sizes) {
    rule.require_at_least("each size of shape", size, 0);
  }
  rule.set_shape(0, {sizes.begin(), sizes.end()});
}

void bernoulli(Rule& rule) {
  const DType dtype = drawn_dtype(rule);
  if (!is_arithmetic(dtype) && dtype != DType::boolean) {
    invalid("dtype must be a number or bool, got {}", dtype);
  }
  rule.set_dtype(0, dtype);
  rule.set_shape(0, rule.shape(0));
}

void multinomial(Rule& rule) {
  const DType dtype = drawn_dtype(rule);
  if (dtype != DType::int32 && dtype != DType::int64) {
    invalid("dtype must be int32 or int64, got {}", dtype);
  }
  rule.set_dtype(0, dtype);
  const std::int64_t samples = rule.attributes().integer("sample_size");
  rule.require_at_least("sample_size", samples, 1);
  const Shape& logits = rule.require_rank("input", 0, 2);
  rule.require_at_least("the number of classes", logits[1], 1);
  rule.set_shape(0, {logits[0], samples});
}

void dropout(Rule& rule) {
  require_single(rule, 1, "ratio");
  require_single(rule, 2, "training_mode");
  rule.set_shape(0, rule.shape(0));
  rule.set_shape(1, rule.shape(0));
}

}  // namespace tenon::rules
