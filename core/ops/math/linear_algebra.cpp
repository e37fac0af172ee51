// Matmuls and determinants.
#include "shape_inference/rules/math/linear_algebra.hpp"

#include "core/ops/math/families.hpp"
#include "core/ops/math/shaping.hpp"

namespace tenon::math {
namespace {

Term gemm(const Term& first, const Node& node) {
  const auto operand = [&](std::size_t input, std::string_view transposed) {
    const Term matrix(first.builder(), node.input(input));
    return node.attributes.flag(transposed) ? matrix.then("Transpose", {}, {{"perm", Integers{1, 0}}}) : matrix;
  };
  const Term scaled = node.attributes.number("alpha") * operand(0, "transA").then("MatMul", {operand(1, "transB")});
  const double beta = node.attributes.number("beta");
  return node.input(2) == no_value || beta == 0 ? scaled : scaled + (beta * Term(first.builder(), node.input(2)));
}

/// From opset 29, A may have any rank. Its leading axes become the rows of a plain Gemm, which is all that kernels see.
std::vector<ValueId> lower_gemm_of_any_rank(Builder& builder, const Node& node) {
  const std::optional<Shape> shape = builder.type(node.input(0)).shape;
  const bool is_transposed = node.attributes.flag("transA");
  // Swapping the last two axes needs the rank, so a transposed A of unknown rank has to be a matrix.
  if (shape ? shape->size() == 2 : is_transposed) {
    return {builder.op("Gemm", node.inputs, node.attributes)};
  }
  if (shape && shape->empty()) {
    invalid("A must have rank 1 or more, got 0");
  }
  Term left(builder, node.input(0));
  if (is_transposed && shape->size() > 2) {
    Integers order = axes_between(0, std::ssize(*shape));
    std::swap(order[order.size() - 2], order.back());
    left = left.then("Transpose", {}, {{"perm", order}});
  }
  const Term right(builder, node.input(1));
  const std::int64_t column_axis = node.attributes.flag("transB") ? 0 : 1;
  const Term sizes = joined({sizes_of(left, 0, -1), sizes_of(right, column_axis, column_axis + 1)});
  Term addend(builder, node.input(2));
  if (addend.id() != no_value) {
    const std::optional<Shape> own = builder.type(addend.id()).shape;
    addend = own && own->size() <= 1 ? addend : as_rows(addend.then("Expand", {sizes}));
  }
  Attributes attributes = node.attributes;
  attributes.erase("transA");
  return {reshaped(as_rows(left).then("Gemm", {right, addend}, attributes), sizes).id()};
}

Define define_gemm(OpRegistry& registry, std::int64_t since_version) {
  return registry.define("Gemm", "A: T, B: T, C?: T -> Y: T where T: number", since_version)
      .attribute("alpha", 1.0F)
      .attribute("beta", 1.0F)
      .attribute("transA", 0)
      .attribute("transB", 0);
}

}  // namespace

void define_linear_algebra(OpRegistry& registry) {
  registry.define("MatMul", "A: T, B: T -> Y: T where T: number").rule(rules::matmul).heavy();
  define_gemm(registry, 1)
      .upgrade(7, [](Builder& /*builder*/, Node& node) { node.attributes.erase("broadcast"); })
      .rule(rules::gemm)
      .decomposition(formula(gemm))
      .form(
          "`A` is a matrix. `C` broadcasts to the output, and is not read if `beta` is 0. For integers, both factors "
          "are whole.")
      .heavy();
  define_gemm(registry, 29).lowered(lower_gemm_of_any_rank);
  registry
      .define("GroupedMatMul", "input: T, weights: T, group_indices: int32|int64, bias?: T -> output: T where T: float",
              29)
      .attribute("transB", 0)
      .rule(rules::grouped_matmul)
      .form("The kernel checks that each index names a group. None may be negative.")
      .heavy();
  registry.define("Det", "X: T -> Y: T where T: float", 11).rule(rules::determinant);
}

}  // namespace tenon::math
