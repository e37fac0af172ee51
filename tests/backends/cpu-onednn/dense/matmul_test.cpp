// MatMul and Gemm, and what is fused with them.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

TEST_CASE("matmuls are right at every edge of a tile, a panel, a slab and a block") {
  struct Sizes {
    int rows, depth, columns;
  };
  const std::vector<Sizes> table{{1, 1, 1},    {1, 7, 15},    {1, 300, 333}, {2, 16, 49},   {3, 33, 97},
                                 {4, 9, 16},   {5, 8, 17},    {6, 31, 8},    {7, 5, 33},    {13, 770, 20},
                                 {9, 1601, 3}, {140, 6, 50},  {20, 40, 401}, {300, 260, 1}, {1, 600, 520},
                                 {8, 40, 130}, {17, 400, 170}};
  for (const auto [rows, depth, columns] : table) {
    for (const char* kind : {"", "const "}) {
      const std::string left = fmt::format("float[{}, {}]", rows, depth);
      const std::string right = fmt::format("{}float[{}, {}]", kind, depth, columns);
      const std::string flipped = fmt::format("{}float[{}, {}]", kind, columns, depth);
      const std::string bias = fmt::format("{}float[{}]", kind, columns);
      check_against_reference({
          {"y = MatMul(a, b)", {left, right}},
          {"y = Gemm<transB = 1, alpha = 0.5, beta = -2.0>(a, b, c)", {left, flipped, bias}},
      });
    }
  }
}

TEST_CASE("MatMul broadcasts batches and takes vectors") {
  check_against_reference({
      {"y = MatMul(a, b)", {"float[2, 3, 9, 20]", "float[2, 3, 20, 18]"}},
      {"t = Transpose<perm = [0, 2, 1]>(b) y = MatMul(a, t)", {"float[3, 70, 300]", "float[2, 3, 9, 300]"}},
      {"t = Transpose<perm = [0, 2, 1]>(b) y = MatMul(a, t)", {"float[1, 18, 20]", "float[3, 1, 20]"}},
      {"t = Transpose<perm = [0, 2, 1]>(b) y = MatMul(t, t)", {"float[2, 7, 7]"}},
      {"y = MatMul(a, b)", {"float[2, 1, 4, 5]", "float[3, 5, 6]"}},
      {"y = MatMul(a, b)", {"float[2, 3, 4, 5]", "float[2, 1, 5, 6]"}},
      {"y = MatMul(a, b)", {"float[3, 1, 4, 5]", "const float[5, 6]"}},
      {"y = MatMul(a, b)", {"const float[4, 5]", "float[3, 5, 6]"}},
      {"y = MatMul(a, b)", {"float[50, 30, 40]", "const float[50, 40, 30]"}},
      {"y = MatMul(a, b)", {"float[9]", "float[2, 9, 3]"}},
      {"y = MatMul(a, b)", {"float[2, 3, 9]", "const float[9]"}},
      {"y = MatMul(a, b)", {"float[9]", "const float[9, 4]"}},
      {"y = MatMul(a, b)", {"float[9]", "float[9]"}},
      {"y = MatMul(a, b)", {"float[2, 0]", "float[0, 3]"}, Steps{"reference:MatMul"}},
      {"y = MatMul(a, b)", {"float16[7, 40]", "const float16[40, 19]"}, {}, half_tolerance},
      {"y = MatMul(a, b)", {"float16[2, 7, 40]", "float16[2, 40, 19]"}, {}, half_tolerance},
  });
}

TEST_CASE("Gemm transposes either side and broadcasts its bias") {
  check_against_reference({
      {"y = Gemm<transA = 1>(a, b)", {"float[300, 141]", "const float[300, 19]"}},
      {"y = Gemm<transA = 1, transB = 1>(a, b, c)", {"float[5, 3]", "float[4, 5]", "float[3, 4]"}},
      {"y = Gemm<beta = 3.0>(a, b, c)", {"float[4, 5]", "const float[5, 4]", "const float[4, 1]"}},
      {"y = Gemm(a, b, c)", {"float[3, 5]", "const float[5, 4]", "const float"}},
      {"y = Gemm(a, b, c)", {"float[3, 5]", "const float[5, 4]", "const float[1, 4]"}},
      {"y = Gemm(a, b, c)", {"float[1, 2] {inf, 1}", "const float[2, 2] {0, 1, 1, 1}", "const float[2]"}},
  });
}

TEST_CASE("tied embeddings are looked up in the packed weights of their matmul") {
  const std::string tied = "table = Transpose(w) e = Gather(table, i) y = MatMul(e, w)";
  const Steps fused{"Transpose+Gather", "MatMul"};
  check_against_reference({
      {tied, {"const float[20, 70]", "int64[2, 2] {0, 69, -70, 33}"}, fused},
      {tied, {"const float16[20, 70]", "int32[1] {-1}"}, fused, half_tolerance},
      // A Transpose that the backend does not fuse is still folded.
      {"table = Transpose(w) e = Gather<axis = 1>(table, i) y = MatMul(e, w)",
       {"const float[2, 5]", "int64[2] {1, 0}"},
       Steps{"Gather", "MatMul"}},
  });
}

TEST_CASE("a matmul takes in its bias, activation and residual") {
  const std::string input = "float[2, 70, 48]";
  const std::string weights = "const float[48, 400]";
  const std::string bias = "const float[400]";
  const std::string other = "float[2, 70, 400]";
  check_against_reference({
      {"p = MatMul(x, w) s = Add(b, p) y = Gelu(s)", {input, weights, bias}, Steps{"MatMul+Add+Gelu"}},
      {"p = MatMul(x, w) s = Add(p, b) y = Add(s, r)", {input, weights, bias, other}, Steps{"MatMul+Add+Add"}},
      {"p = MatMul(x, w) a = Relu(p) y = Add(r, a)", {input, weights, other}, Steps{"MatMul+Relu+Add"}},
      {"p = MatMul(x, w) s = Add(p, b) y = Div(s, c)",
       {input, weights, bias, "const float {8}"},
       Steps{"MatMul+Add+Div"}},
      {"p = MatMul(x, w) g = Sigmoid(p) a = Mul(p, g) u = MatMul(x, v) y = Mul(a, u)",
       {input, weights, weights},
       Steps{"MatMul+Sigmoid+Mul|MatMul+Mul"}},
      {"p = MatMul(x, w) c = Mul(p, k) g = Sigmoid(c) y = Mul(g, p)",
       {input, weights, "const float {1.702}"},
       Steps{"MatMul+Mul+Sigmoid+Mul"}},
      {"p = Gemm(x, w) r = Reshape(p, shape) y = Tanh(r)",
       {"float[6, 48]", weights, list({2, 3, 400})},
       Steps{"Gemm+Reshape+Tanh"},
       1e-5},
      // The residual's memory may become the output's, but not when the matmul reads it too.
      {"r = Abs(z) p = MatMul(x, w) s = Add(p, r) y = Softmax(s)", {other, input, weights}, {}, 1e-5},
      {"x = Abs(z) p = MatMul(x, w) s = Add(p, x) y = Softmax(s)", {input, "const float[48, 48]"}, {}, 1e-5},
  });
}

TEST_CASE("a matmul leaves alone what only looks like its bias or residual") {
  const std::string input = "float[4, 5]";
  const std::string weights = "const float[5, 4]";
  check_against_reference({
      {"p = MatMul(x, w) y = Add(p, b)", {input, weights, "const float[4, 1]"}, Steps{"MatMul", "Add"}},
      {"p = MatMul(x, w) y = Add(p, r)", {input, weights, "float[2, 4, 4]"}, Steps{"MatMul", "Add"}},
      {"p = MatMul(x, w) y = Add(p, p)", {input, weights}, Steps{"MatMul", "Add"}},
      {"p = MatMul(x, w) y = Relu(p) z = Neg(p)", {input, weights}, Steps{"MatMul", "Relu", "Neg"}},
      {"p = MatMul(x, w) r = Reshape(p, s) y = Add(r, b)", {input, weights, list({16, 1}), "const float[4]"}},
  });
}

TEST_CASE("one constant serves several matmuls, upright and transposed") {
  check_against_reference({
      {"a = MatMul(x, w) b = Gemm<transB = 1>(a, w) y = MatMul(b, w)", {"float[3, 20]", "const float[20, 20]"}},
  });
}

TEST_CASE("matmuls of one input run together") {
  check_against_reference({
      {"p = MatMul(x, a) q = Add(p, b) k = MatMul(x, c) r = MatMul(x, d) v = Relu(r)",
       {"float[30, 64]", "const float[64, 100]", "const float[100]", "const float[64, 24]", "const float[64, 7]"},
       Steps{"MatMul+Add|MatMul|MatMul+Relu"}},
  });
}
