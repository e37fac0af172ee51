// Matrix products and determinants.
#include "shape_inference/rules/math/linear_algebra.hpp"

#include "core/ops/math/families.hpp"
#include "core/ops/math/term.hpp"

namespace tenon::math {
namespace {

Term gemm(const Term& first, const Node& node) {
  const auto operand = [&](std::size_t input, std::string_view transposed) {
    const Term matrix(first.builder(), node.input(input));
    return node.attributes.flag(transposed) ? matrix.then("Transpose", {}, {{"perm", Integers{1, 0}}}) : matrix;
  };
  const Term product = node.attributes.real("alpha") * operand(0, "transA").then("MatMul", {operand(1, "transB")});
  const double beta = node.attributes.real("beta");
  return node.input(2) == no_value || beta == 0 ? product : product + (beta * Term(first.builder(), node.input(2)));
}

}  // namespace

void define_linear_algebra(OpRegistry& registry) {
  registry.define("MatMul", "A: T, B: T -> Y: T where T: number").rule(rules::matmul).heavy();
  registry.define("Gemm", "A: T, B: T, C?: T -> Y: T where T: number")
      .attribute("alpha", 1.0F)
      .attribute("beta", 1.0F)
      .attribute("transA", 0)
      .attribute("transB", 0)
      .upgrade(7, [](Builder& /*builder*/, Node& node) { node.attributes.erase("broadcast"); })
      .rule(rules::gemm)
      .decomposition(formula(gemm))
      .form("`C` broadcasts to the output, and is not read if `beta` is 0. For integers, both factors are whole.")
      .heavy();
  registry.define("Det", "X: T -> Y: T where T: float", 11).rule(rules::determinant);
}

}  // namespace tenon::math
