// Element-wise operators, alone and in chains.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

namespace {

const std::string extremes = "float[13] {nan, inf, -inf, 0, -0.0, 0.5, -0.5, 2.5, -7, 20, -20, 85, -85}";

}  // namespace

TEST_CASE("functions of one float are right, also for NaN and infinities") {
  const tenon::Config config = config_for({"cpu-onednn"});
  for (const std::string op : {"Abs",
                               "Ceil",
                               "Cos",
                               "Elu<alpha = 2.0>",
                               "Erf",
                               "Exp",
                               "Floor",
                               "Gelu",
                               "Gelu<approximate = \"tanh\">",
                               "HardSigmoid",
                               "HardSwish",
                               "IsNaN",
                               "LeakyRelu",
                               "Log",
                               "Mish",
                               "Neg",
                               "Reciprocal",
                               "Relu",
                               "Round",
                               "Selu",
                               "Sigmoid",
                               "Sign",
                               "Sin",
                               "Softplus",
                               "Softsign",
                               "Sqrt",
                               "Swish<alpha = 1.5>",
                               "Tanh"}) {
    INFO(op);
    const std::string nodes = "y = " + op + "(x)";
    check_against_reference({{nodes, {"float[3, 211]"}}});
    // Each value is held to its own magnitude here.
    const std::string model = model_around(nodes, {{"float[13]"}});
    const auto result = [&](const tenon::Config& chosen) {
      return run(tenon::Runtime(chosen).load_bytes(model), {tensor(extremes)}).front();
    };
    CHECK(difference(result(config), result(config_for()), Tolerance{1e-6, 1e-9}) == "");
  }
}

TEST_CASE("sines and cosines are right on both sides of the largest angle that vectors take") {
  const std::string angles =
      "float[18] {0, -0.5, 3.1415927, 100, -2000, 38999, -39000, 7, 39001, 1e9, -1e30, inf, nan, 1, 2, 3, 4, 5}";
  check_against_reference({{"y = Sin(x) z = Cos(x)", {angles}}});
}

TEST_CASE("operands broadcast") {
  const std::vector<std::vector<std::string>> shapes{
      {"float", "float"},
      {"float[70001]", "float[70001]"},
      {"float[40, 700]", "const float[700]"},
      {"float[900, 3]", "float[3]"},
      {"float[5, 1, 130]", "float[7, 1]"},
      {"const float[1]", "float[2, 600]"},
      {"float[2, 1, 3, 1, 2]", "float[4, 1, 5, 1]"},
      {"float[0, 3]", "float[3]"},
  };
  for (const std::vector<std::string>& operands : shapes) {
    check_against_reference({{"y = Sub(a, b)", operands}, {"y = Less(a, b)", operands}});
  }
}

TEST_CASE("operators of several operands, integers and booleans") {
  const std::string mixed = "float[5] {nan, 1, -2, nan, inf}";
  const std::string flags = "bool[2, 1] {1, 0}";
  check_against_reference({
      {"y = Max(a, b)", {mixed, "float[5] {1, nan, 3, nan, 0}"}},
      {"y = Min(a, b, c)", {mixed, "float[2, 1]", "float"}},
      {"y = Sum(a, b, a, c)", {"float[9]", "float[2, 1]", "float"}},
      {"y = Sum(a)", {"float[9]"}},
      {"y = Div(a, b)", {"float[3] {1, 0, -4}", "float[3] {0, 0, 3}"}},
      {"y = Pow(a, b)", {"positive float[19]", "float[19]"}},
      {"y = Pow(a, b)", {"float[19]", "const float {3}"}},
      {"y = Pow(a, b)", {"float[19]", "const float[1, 1] {2}"}},
      {"y = Pow(a, b)", {"float[19]", "const int64 {2}"}},
      {"y = PRelu(x, slope)", {"float[2, 3, 4]", "const float[3, 1]"}},
      {"y = Clip(x, low, high)", {mixed, "const float {-1}", "const float {0.5}"}},
      {"y = Clip(x, low)", {mixed, "float {0}"}, Steps{"reference:Clip"}},
      {"y = Mul(a, b)", {"int64[2] {9223372036854775807, -3}", "int64[2] {2, 5}"}, {}, 0},
      {"d = Sub(a, b) y = Max(d, a)", {"int32[3, 40]", "int32[40]"}},
      {"y = Where(c, a, b)", {flags, "int64[3]", "int64"}},
      {"e = Equal(a, b) n = Not(e) y = Xor(n, c)", {"int64[3] {1, 2, 3}", "int64 {2}", flags}},
      {"y = Cast<to = 9>(x)", {mixed}},
      {"i = Cast<to = 6>(x) y = Cast<to = 1>(i)", {"int64[2] {4294967297, -5}"}},
      {"h = Cast<to = 10>(x) y = Cast<to = 1>(h)", {"float[9] {0.1, 70000, -inf, nan, 1e-7, 1, 2, 3, 4}"}, {}, 0},
      {"y = Exp(a)", {"double[3]"}, Steps{"reference:Exp"}},
      {"s = Add(a, b) d = Sub(s, b) m = Mul(d, a) q = Div(m, b) n = Neg(q) p = Abs(n) r = Sqrt(p) l = Less(r, a) y = "
       "Where(l, r, b)",
       {"double[5, 3]", "double[3]"},
       std::nullopt,
       0},
      {"f = Cast<to = 1>(a) i = Cast<to = 7>(a) d = Cast<to = 11>(f) e = Cast<to = 11>(i)",
       {"double[5] {0.1, -2.5, 1e300, nan, 16777217}"},
       std::nullopt,
       0},
      {"y = Cast<to = 10>(a)", {"double[1] {1.00048828125000001}"}, Steps{"reference:Cast"}},
      {"s = Add(a, b) y = Tanh(s)", {"float16[5, 33]", "const float16[33]"}, {}, half_tolerance},
  });
}

TEST_CASE("floats become integers as on reference, also beyond their range") {
  const std::string floats = "float[12] {nan, inf, -inf, 0.9, -0.9, 2.5, -7.5, 3e9, -3e9, 9e18, 9.3e18, -9.3e18}";
  check_against_reference({
      {"y = Cast<to = 7>(x)", {floats}, {}, 0},
      {"y = Cast<to = 6>(x)", {floats}, {}, 0},
      {"y = Cast<to = 7>(x)", {"float16[3] {-2.5, 65504, nan}"}, {}, 0},
      {"i = Cast<to = 7>(x) y = Sign(i)", {floats}, Steps{"Cast+Sign"}, 0},
  });
}

TEST_CASE("chains are fused as far as their values stay inside and keep one shape") {
  const std::string matrix = "float[37, 601]";
  check_against_reference({
      {"a = Mul(x, x) b = Exp(a) c = Add(b, a) y = Sub(c, v)", {matrix, "float[601]"}, Steps{"Mul+Exp+Add+Sub"}},
      {"m = Greater(x, t) y = Where(m, x, t)", {matrix, "const float {0.25}"}, Steps{"Greater+Where"}},
      {"a = Exp(v) y = Add(x, a)", {"float[601]", matrix}, Steps{"Exp", "Add"}},
      {"a = Exp(x) s = Softmax(a) n = Neg(s) y = Add(a, n)", {matrix}, Steps{"Exp", "Softmax", "Neg+Add"}},
      // In place: the last operation overwrites a value that the chain reads twice.
      {"s = Softmax(x) a = Neg(s) b = Mul(a, s) y = Softmax(b)", {matrix}},
  });
}

TEST_CASE("element-wise operators keep the channels last") {
  check_against_reference({
      on_image("y = Mul(image, gate)", {"float[2, 12, 1, 1]"}),
      on_image("y = Add(image, dense)", {"float[2, 12, 5, 7]"}),
      on_image("a = Mul(image, image) y = Sub(a, row)", {"float[7]"}),
      on_image("y = Add(image, stack)", {"float[3, 1, 1, 1, 7]"}),
      on_image("y = Add(image, stack)", {"float[1, 2, 12, 5, 7]"}),
      on_image("m = Less(image, limit) y = Where(m, image, plane)", {"float[12, 1, 1]", "float[5, 7]"}),
  });
}

TEST_CASE("integer positions are clipped and made positive") {
  for (const std::string type : {"int32", "int64"}) {
    const std::string x = type + "[6] {-7, -3, 0, 2, 9, -2147483647}";
    check_against_reference({
        {"y = Abs(x)", {x}},
        {"n = Neg(x) y = Clip(n, low, high)", {x, "const " + type + " {-2}", type + " {4}"}, Steps{"Neg+Clip"}},
        {"y = Clip(x, low, high)", {x, type + " {5}", type + " {1}"}},
        {"y = Clip(x, low)", {x, type + " {1}"}, Steps{"reference:Clip"}},
    });
  }
}

TEST_CASE("a float16 value is the same to kernels that read it widened and to those that do not") {
  for (const std::string producer : {
           "s = Sigmoid(x)",
           "s = Softmax(x)",
           "s = MatMul(x, x)",
           "p = MatMul(x, matrix) s = Gelu(p)",
           "s = LayerNormalization(x, row)",
           "s = ReduceMean(x)",
           "s = Attention(x, x, x)",
           "s = Conv(x, filters)",
           "s = Conv(x, x)",
           "c = Conv<group = 3>(x, depthwise) s = Conv(c, filters)",
           "s = ConvTranspose(x, filters)",
           "s = AveragePool<kernel_shape = [3, 3]>(x)",
           "s = GlobalAveragePool(x)",
           "s = InstanceNormalization(x, row, row)",
           "s = LRN<size = 3>(x)",
           R"(s = Resize<mode = "linear">(x, , scales))",
       }) {
    // Only `reference` casts to double, and it gets the value in the dense layout.
    const std::string model = R"(g (float16[2, 3, 3, 3] x) => (bool y)
        <float[4] scales = {1, 1, 3, 3}, float[3] r = {0.3, -1.7, 0.9}, float[3, 3] m = {0.1, 0.2, 0.3, -0.7, 1.1, 1.3, 0.9, -0.6, 0.4},
         int64[4] pointwise = {3, 3, 1, 1}, int64[4] thin = {3, 1, 1, 3}> {
      row = Cast<to = 10>(r) matrix = Cast<to = 10>(m) filters = Reshape(matrix, pointwise) depthwise = Reshape(matrix, thin)
      )" + producer + R"(
      widened = Cast<to = 1>(s) first = Cast<to = 11>(widened) second = Cast<to = 11>(s)
      same = Equal(first, second) y = ReduceMin<keepdims = 0>(same) })";
    const tenon::Tensor x = random_tensor(tenon::DType::float16, {2, 3, 3, 3}, 1);
    const tenon::Value all_same = run(load(model, config_for({"cpu-onednn", "reference"})), {x}).front();
    CHECK_MESSAGE(difference(all_same, value("bool {1}")) == "", producer);
  }
}

TEST_CASE("a float16 chain rounds and overflows after each member, as the nodes do") {
  const std::string halves = "float16[5, 33]";
  check_against_reference({
      {"p = Mul(a, b) s = Add(p, a) y = Cast<to = 1>(s)", {halves, halves}, Steps{"Mul+Add+Cast"}, 0},
      {"p = Mul(a, a) y = Div(p, a)", {"float16[2] {300, 3}"}, Steps{"Mul+Div"}, 0},
      {"s = Add(a, b) y = Equal(s, a)", {"float16[2] {2048, 2}", "float16 {1}"}, Steps{"Add+Equal"}, 0},
      // The sum is 1 - 2^-13 before it is rounded.
      {"p = MatMul(a, w) y = Floor(p)", {"float16[1, 2] {1, 0.0001220703125}", "const float16[2, 1] {1, -1}"}, {}, 0},
  });
}

TEST_CASE("activations in an epilogue pass NaN and infinities as the nodes do") {
  for (const std::string nodes : {"y = Relu(p)", "s = Sigmoid(p) y = Mul(p, s)", "y = HardSwish(p)", "y = Gelu(p)"}) {
    check_against_reference({
        {"p = MatMul(x, w) " + nodes, {"float[5, 1] {nan, inf, -inf, 2, -2}", "const float[1, 1] {1}"}},
        {"p = Conv(x, w) " + nodes, {"float[1, 1, 1, 5] {nan, inf, -inf, 2, -2}", "const float[1, 1, 1, 1] {1}"}},
    });
  }
}

TEST_CASE("a division in an epilogue is a division") {
  // 41 * (1 / 41) is under 1 in float32.
  check_against_reference({{"c = Conv(x, w) r = Relu(c) q = Div(r, n) y = Floor(q)",
                            {"float[1, 1, 1, 2] {41, 82}", "const float[1, 1, 1, 1] {1}", "const float {41}"},
                            Steps{"Conv+Relu+Div+Floor"},
                            0}});
}
