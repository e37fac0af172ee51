// The shapes of matmuls and determinants.
#include "shape_inference/rules/math/linear_algebra.hpp"

#include <cmath>

#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/tensor/lists.hpp"

namespace tenon::rules {
namespace {

Shape batch_of(const Shape& matrices) { return {matrices.begin(), matrices.end() - (matrices.size() > 1 ? 2 : 1)}; }

/// A Gemm operand as [rows, columns], after its transposition.
Shape gemm_operand(const Rule& rule, std::string_view what, std::size_t input, std::string_view transposed) {
  const Shape& shape = rule.require_rank(what, input, 2);
  return rule.attributes().flag(transposed) ? Shape{shape[1], shape[0]} : shape;
}

}  // namespace

Shape matmul_shape(Rule& rule, const Shape& left, const Shape& right) {
  if (left.empty() || right.empty()) {
    invalid("both factors must have rank 1 or more, got {} and {}", left.size(), right.size());
  }
  rule.require_equal("inner sizes", left.back(), right[right.size() > 1 ? right.size() - 2 : 0]);
  Shape shape = rule.broadcast(batch_of(left), batch_of(right));
  if (left.size() > 1) {
    shape.push_back(left[left.size() - 2]);
  }
  if (right.size() > 1) {
    shape.push_back(right.back());
  }
  return shape;
}

void matmul(Rule& rule) { rule.set_shape(0, matmul_shape(rule, rule.shape(0), rule.shape(1))); }

void gemm(Rule& rule) {
  for (const char* name : {"alpha", "beta"}) {
    const float factor = rule.attributes().number(name);
    if (is_integer(rule.dtype(0)) && (factor != std::trunc(factor) || std::abs(factor) >= 0x1p31F)) {
      unsupported("{} must be a whole number below 2^31 for {} inputs, got {}", name, rule.dtype(0), factor);
    }
  }
  if (!rule.has_shape(0) || !rule.has_shape(1)) {
    const Dim rows = rule.has_shape(0) ? gemm_operand(rule, "A", 0, "transA")[0] : rule.unknown();
    const Dim columns = rule.has_shape(1) ? gemm_operand(rule, "B", 1, "transB")[1] : rule.unknown();
    leave_open(rule, {rows, columns});
  }
  const Shape left = gemm_operand(rule, "A", 0, "transA");
  const Shape right = gemm_operand(rule, "B", 1, "transB");
  const Shape shape = matmul_shape(rule, left, right);
  rule.set_shape(0, shape);
  if (rule.has_input(2)) {
    rule.require_broadcast_to("C", rule.shape(2), shape);
  }
}

void grouped_matmul(Rule& rule) {
  const Shape& input = rule.require_rank("input", 0, 2);
  const Shape& weights = rule.require_rank("weights", 1, 3);
  const Shape& indices = rule.require_rank("group_indices", 2, 2);
  const bool is_transposed = rule.attributes().flag("transB");
  const Dim& columns = weights[is_transposed ? 1 : 2];
  rule.require_equal("inner sizes", input[1], weights[is_transposed ? 2 : 1]);
  const Dim rows = rule.require_equal("the rows of input and of group_indices", input[0], indices[0]);
  rule.set_shape(0, {rows, indices[1], columns});
  require_shape(rule, "bias", 3, {weights[0], columns});
}

void determinant(Rule& rule) {
  const Shape& matrices = rule.require_rank_at_least("X", 0, 2);
  rule.require_equal("rows and columns", matrices[matrices.size() - 2], matrices.back());
  rule.set_shape(0, batch_of(matrices));
}

}  // namespace tenon::rules
