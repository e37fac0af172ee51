// The layers of statically quantized encoders, in QDQ and in QOperator form. Scales are powers of two, so that sums are
// exact and results must equal the reference's.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

namespace {

/// The nodes that round a value, which is then read as VALUEr.
std::string qdq(const std::string& value, const std::string& parameters = "s, z") {
  return fmt::format(" {0}q = QuantizeLinear({0}, {1}) {0}r = DequantizeLinear({0}q, {1}) ", value, parameters);
}

const std::string fine_scale = "const float {0.0078125}";
const std::string coarse_scale = "const float {0.125}";

}  // namespace

TEST_CASE("matmuls of two 8-bit activations give exact sums") {
  const std::vector<std::pair<std::string, std::string>> shapes{{"[2, 3, 7, 33]", "[2, 3, 33, 41]"},
                                                                {"[2, 1, 5, 8]", "[3, 8, 64]"},
                                                                {"[150, 70]", "[70, 400]"},
                                                                {"[9]", "[2, 9, 5]"},
                                                                {"[2, 4, 9]", "[9]"},
                                                                {"[9]", "[9]"},
                                                                {"[3, 1]", "[1, 4]"}};
  const std::string requantized = "y = QLinearMatMul(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero)";
  for (const auto& [left, right] : shapes) {
    check_against_reference({
        {"y = MatMulInteger(a, b)", {"uint8" + left, "int8" + right}, Steps{"MatMulInteger"}, 0},
        {"y = MatMulInteger(a, b, a_zero, b_zero)",
         {"int8" + left, "uint8" + right, "int8", "uint8"},
         Steps{"MatMulInteger"},
         0},
        {requantized,
         {"uint8" + left, "float {0.25}", "uint8 {120}", "int8" + right, "float {0.125}", "int8 {3}", "float {32}",
          "int8 {-9}"},
         Steps{"QLinearMatMul"},
         0},
        {qdq("a") + qdq("b") + "c = MatMul(ar, br)" + qdq("c", "t, z"),
         {"float" + left, fine_scale, "const int8 {5}", "float" + right, coarse_scale},
         Steps{"QuantizedMatMul"},
         0},
    });
  }
  check_against_reference({
      // Pairs of these products overflow int16.
      {"y = MatMulInteger(a, b)", {"uint8[2, 1001] {255}", "int8[1001, 3] {-128}"}, Steps{"MatMulInteger"}, 0},
      {qdq("a") + "c = MatMul(ar, ar)",
       {"float[2, 9, 9]", fine_scale, "const uint8 {99}"},
       Steps{"QuantizedMatMul"},
       0},
      {"y = MatMulInteger(a, b, by_row)",
       {"uint8[2, 3]", "int8[3, 4]", "uint8[2]"},
       Steps{"reference:MatMulInteger"},
       0},
  });
}

TEST_CASE("a quantized feed-forward block passes integers from one layer to the next") {
  for (const int rows : {1, 7, 250}) {
    const std::string input = fmt::format("float[{}, 37]", rows);
    check_against_reference({
        {qdq("x") + "u = DequantizeLinear(w1, s) a = MatMul(xr, u)" + qdq("a", "t, z") +
             "b = Add(bias1, ar) c = Relu(b)" + qdq("c", "t, z") + "v = DequantizeLinear(w2, s) d = MatMul(cr, v)" +
             qdq("d", "t, z") + "e = Add(dr, bias2) y = Add(e, x)",
         {input, fine_scale, "const int8 {-7}", "const int8[37, 150]", coarse_scale, "const float[150]",
          "const bell int8[150, 37]", "const float[37]"},
         Steps{"QuantizedMatMul+Add+Relu", "QuantizedMatMul+Add+Add"},
         0},
        {R"(xq = QuantizeLinear(x, s, z)  aq = QLinearMatMul(xq, s, z, w1, s, w_zero, t, z)
            a = DequantizeLinear(aq, t, z)  b = Add(bias1, a)  c = Relu(b)  cq = QuantizeLinear(c, t, z)
            dq = QLinearMatMul(cq, t, z, w2, s, w_zero, t, z)  d = DequantizeLinear(dq, t, z)  y = Mul(d, x))",
         {input, fine_scale, "const uint8 {120}", "const uint8[37, 150]", "const uint8 {131}", coarse_scale,
          "const float[150]", "const uint8[150, 37]"},
         Steps{"QLinearMatMul+Add+Relu", "QLinearMatMul+Mul"},
         0},
    });
  }
}

TEST_CASE("a quantized input that is also the residual is still dequantized") {
  check_against_reference({
      {qdq("x") + "u = DequantizeLinear(w, s) a = MatMul(xr, u)" + qdq("a", "t, z") + "y = Add(ar, xr)",
       {"float[5, 20]", fine_scale, "const int8 {3}", "const int8[20, 20]", coarse_scale},
       Steps{"Quantized", "QuantizedMatMul+Add"},
       0},
  });
}

TEST_CASE("quantized attention is one step") {
  const std::string heads = R"(q = Transpose<perm = [0, 2, 1, 3]>(queries) k = Transpose<perm = [0, 2, 3, 1]>(keys)
                               v = Transpose<perm = [0, 2, 1, 3]>(values) )";
  const std::string mixing = qdq("p", "p_scale, p_zero") + qdq("v") + "o = MatMul(pr, vr)" + qdq("o") +
                             "y = Transpose<perm = [0, 2, 1, 3]>(or)";
  // The two backends' exponentials differ in their last bit, which may move a weight and then a result by one step.
  constexpr double one_step = 0.02;
  const Steps steps{"QuantizedAttention"};
  for (const auto [queries, keys, depth] : {std::array{1, 5, 3}, {13, 13, 32}, {80, 70, 17}}) {
    const std::string query = fmt::format("float[2, {}, 3, {}]", queries, depth);
    const std::string key = fmt::format("float[2, {}, 3, {}]", keys, depth);
    const std::string mask = fmt::format("[2, 1, 1, {}]", keys);
    const std::string weight_scale = "const float {0.00390625}";
    check_against_reference({
        {heads + qdq("q") + qdq("k") + "a = MatMul(qr, kr)" + qdq("a", "t, z") +
             "b = Div(ar, root) c = Add(b, mask) p = Softmax(c)" + mixing,
         {query, key, key, fine_scale, "const int8 {4}", coarse_scale, "const float {0.7}", "float" + mask,
          weight_scale, "const int8 {-128}"},
         steps,
         one_step},
        {heads + "f = Mul(q, half) g = Mul(k, half)" + qdq("f") + qdq("g") +
             "a = MatMul(fr, gr) c = Where(mask, lowest, a) w = Softmax(c) bad = IsNaN(w) p = Where(bad, zero, w)" +
             mixing,
         {query, key, key, "const float {0.5}", fine_scale, "const uint8 {128}",
          fmt::format("bool[2, 1, {}, {}]", queries, keys), "const float {-inf}", "const float {0}", weight_scale,
          "const uint8 {0}"},
         steps,
         one_step},
        {heads + R"(qq = QuantizeLinear(q, s, z)  kq = QuantizeLinear(k, s, z)  vq = QuantizeLinear(v, s, z)
            aq = QLinearMatMul(qq, s, z, kq, s, z, t, z)  a = DequantizeLinear(aq, t, z)  c = Add(mask, a)
            p = Softmax(c)  pq = QuantizeLinear(p, p_scale, p_zero)
            y = QLinearMatMul(pq, p_scale, p_zero, vq, s, z, s, z))",
         {query, key, key, fine_scale, "const uint8 {125}", coarse_scale, "float" + mask, weight_scale,
          "const uint8 {0}"},
         steps,
         one_step},
    });
  }
}

TEST_CASE("a quantized encoder layer keeps its activations in 8 bits") {
  const auto projection = [](const std::string& name, const std::string& input) {
    return fmt::format(" {0}w = DequantizeLinear({0}_weights, s) {0}p = MatMul({1}, {0}w) ", name, input) +
           qdq(name + "p", "t, z") + fmt::format("{0}b = Add({0}pr, {0}_bias) ", name);
  };
  const std::string layer = "n = LayerNormalization(x, gain)" + qdq("n", "t, z") + projection("q", "nr") +
                            projection("k", "nr") + projection("v", "nr") + R"(
      qs = Reshape(qb, heads) qt = Transpose<perm = [0, 2, 1, 3]>(qs) qm = Mul(qt, half)
      ks = Reshape(kb, heads) kt = Transpose<perm = [0, 2, 3, 1]>(ks)
      vs = Reshape(vb, heads) vt = Transpose<perm = [0, 2, 1, 3]>(vs))" +
                            qdq("qm", "t, z") + qdq("kt", "t, z") + qdq("vt", "t, z") +
                            "a = MatMul(qmr, ktr) p = Softmax(a)" + qdq("p", "s, z") + "o = MatMul(pr, vtr)" +
                            qdq("o", "t, z") + "ot = Transpose<perm = [0, 2, 1, 3]>(or) os = Reshape(ot, rows)" +
                            qdq("os", "u, z") + projection("d", "osr") + "y = Add(db, nr)";
  const std::string weights = "const bell int8[24, 24]";
  const std::string bias = "const float[24]";
  // Exponentials and normalizations differ in their last bit, which may move a value by a step.
  const Comparison row{
      layer,
      {"float[2, 9, 24]", bias, coarse_scale, "const uint8 {120}", weights, fine_scale, bias, weights, bias, weights,
       bias, list({2, 9, 3, 8}), "const float {0.5}", list({2, 9, 24}), "const float {0.09375}", weights, bias},
      Steps{"QuantizedLayerNormalization", "QuantizedMatMul+Add+Mul|QuantizedMatMul+Add|QuantizedMatMul+Add",
            "QuantizedAttention", "QuantizedMatMul+Add+Add"},
      0.05,
      1};
  check_against_reference({row});
}

TEST_CASE("a rounding moves up past reshapes, or cancels against an earlier one") {
  const std::string moves = "r = Reshape(a, shape) b = Transpose(r) ";
  check_against_reference({
      {"a = Neg(x) " + moves + "c = Div(b, d) y = QuantizeLinear(c, s)",
       {"float[3, 20]", list({0, 4, 5}), "const float[1, 1, 1] {0.7}", fine_scale},
       Steps{"QuantizedNeg+Div", "Transpose"},
       0},
      {"a = DequantizeLinear(x, s, z) " + moves + "y = QuantizeLinear(b, s, z)",
       {"int8[3, 20]", fine_scale, "const int8 {-3}", list({6, -1})},
       Steps{"Transpose"},
       0},
  });
}

TEST_CASE("a function of a linear layer's rounded results is a table") {
  check_against_reference({
      {qdq("x") + "u = DequantizeLinear(w1, s) a = MatMul(xr, u)" + qdq("a", "t, z") + "b = Add(bias, ar)" +
           qdq("b", "t, z") + "k = DequantizeLinear(one, t) e = Abs(br) f = Add(e, k) g = Mul(br, f)" +
           qdq("g", "t, z") + "v = DequantizeLinear(w2, s) y = MatMul(gr, v)",
       {"float[7, 37]", fine_scale, "const int8 {-7}", "const int8[37, 70]", coarse_scale, "const float[70]",
        "const uint8 {8}", "const bell int8[70, 5]"},
       Steps{"QuantizedMatMul+Add+Abs+Add+Mul", "QuantizedMatMul"},
       0},
  });
}

TEST_CASE("8-bit images are pooled as they are") {
  const std::string pool = "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)";
  check_against_reference({{pool, {"uint8[2, 70, 9, 8]"}, {}, 0}, {pool, {"int8[2, 70, 9, 8]"}, {}, 0}});
}

TEST_CASE("an image is quantized dynamically in the layout that it has") {
  check_against_reference({{"c = Conv(x, w) y, s, z = DynamicQuantizeLinear(c)",
                            {"float[2, 1, 5, 7]", "const float[12, 1, 1, 1]"},
                            {},
                            0}});
}
