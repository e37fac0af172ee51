// Matrix products, Einsum and determinants.
#include <string>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* wide = "float[2, 3] {1, 2, 3, 4, 5, 6}";
constexpr const char* square = "float[2, 2] {1, 2, 3, 4}";

TEST_CASE("MatMul is NumPy's") {
  check_runs({
      {"y = MatMul(a, b)", {square, wide}, {"float[2, 3] {9, 12, 15, 19, 26, 33}"}},
      {"y = MatMul(a, b)", {"float[2] {1, 2}", wide}, {"float[3] {9, 12, 15}"}},
      {"y = MatMul(a, b)", {wide, "float[3] {1, 0, -1}"}, {"float[2] {-2, -2}"}},
      {"y = MatMul(a, a)", {"float[2] {3, 4}"}, {"float {25}"}},
      {"y = MatMul(a, b)",
       {"float[2, 1, 1, 1] {1, 2}", "float[3, 1, 1] {1, 2, 3}"},
       {"float[2, 3, 1, 1] {1, 2, 3, 2, 4, 6}"}},
      {"y = MatMul(a, b)", {"float[2, 0] {}", "float[0, 2] {}"}, {"float[2, 2] {0}"}},
      {"y = MatMul(a, b)",
       {"int64[1, 2] {9007199254740993, -1}", "int64[2, 1] {1, 2}"},
       {"int64[1, 1] {9007199254740991}"}},
  });
  check_refusals({{"y = MatMul(a, b)", {wide, square}, "inner sizes must match, got 3 and 2"}});
  check_types(
      {{"y = MatMul(x, w) z = Relu(x)", {"float[N, ?]", "float[768, 10]"}, {"float32[N, 10]", "float32[N, 768]"}}});
}

TEST_CASE("Gemm transposes, scales and adds") {
  check_runs({
      {"y = Gemm<transA = 1, alpha = 2.0, beta = -1.0>(a, b, c)",
       {wide, square, "float[2] {1, 2}"},
       {"float[3, 2] {25, 34, 33, 46, 41, 58}"}},
      {"y = Gemm<transB = 1>(a, a)", {wide}, {"float[2, 2] {14, 32, 32, 77}"}},
      {"y = Gemm<beta = 0.0>(a, a, c)", {square, "float {nan}"}, {"float[2, 2] {7, 10, 15, 22}"}},
      {"y = Gemm<alpha = -2.0>(a, a, a)", {"int32[1, 1] {3}"}, {"int32[1, 1] {-15}"}},
  });
  check_faults({{"y = Gemm(a, a, c)", {"float[2, 2]", "float[3]"}, "C has size 3, which does not broadcast to 2"}});
}

TEST_CASE("products that span several blocks agree with Einsum's plain loop") {
  const Program program =
      load(R"(g (int64[M, K] a, int64[K, N] b) => (int64[M, N] plain, int64[M, N] blocked, int64[M, N] turned) {
    plain = Einsum<equation = "mk,kn">(a, b)
    blocked = MatMul(a, b)
    at = Transpose(a)
    bt = Transpose(b)
    turned = Gemm<transA = 1, transB = 1>(at, bt)
  })");
  const std::vector<Value> products = run(
      program, {random_tensor(DType::int64, {259, 70}, 1, -99, 99), random_tensor(DType::int64, {70, 37}, 2, -99, 99)});
  CHECK(difference(products[1], products[0]) == "");
  CHECK(difference(products[2], products[0]) == "");
}

std::string einsum(const std::string& equation, const std::string& inputs) {
  return "y = Einsum<equation = \"" + equation + "\">(" + inputs + ")";
}

TEST_CASE("Einsum is NumPy's") {
  check_runs({
      {einsum("ii", "a"), {square}, {"float {5}"}},
      {einsum("ii->i", "a"), {square}, {"float[2] {1, 4}"}},
      {einsum("aB", "a"), {wide}, {"float[3, 2] {1, 4, 2, 5, 3, 6}"}},
      {einsum("... j, j -> ...", "a, b"), {wide, "float[3] {1, 0, -1}"}, {"float[2] {-2, -2}"}},
      {einsum("...,...", "a, b"), {"float[2, 1] {1, 2}", "float[2] {3, 4}"}, {"float[2, 2] {3, 4, 6, 8}"}},
      {einsum("ij,jk,kl", "a, a, a"), {square}, {"float[2, 2] {37, 54, 81, 118}"}},
      {einsum("ij->i", "a"), {"float[2, 0] {}"}, {"float[2] {0}"}},
  });
  check_faults({
      {einsum("ij,jk", "a"), {"float[2, 2]"}, "has 2 terms for 1 inputs"},
      {einsum("ijk", "a"), {"float[2, 2]"}, "names 3 axes of input 0, which has rank 2"},
      {einsum("i.j", "a"), {"float[2, 2]"}, "letters and at most one ellipsis"},
      {einsum("ij->k", "a"), {"float[2, 2]"}, "but has k"},
      {einsum("ii", "a"), {"float[2, 1]"}, "the sizes of a diagonal must match"},
  });
}

TEST_CASE("Det pivots") {
  check_runs({
      {"y = Det(a)", {"float[3, 2, 2] {0, 1, 1, 0, 1, 2, 2, 4, 1, 2, 3, 4}"}, {"float[3] {-1, 0, -2}"}},
      {"y = Det(a)", {"float[0, 0] {}"}, {"float {1}"}},
  });
  check_faults({{"y = Det(a)", {"float[2, 3]"}, "rows and columns must match"}});
}

}  // namespace
}  // namespace tenon::testing
