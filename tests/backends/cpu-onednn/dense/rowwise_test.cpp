// Normalisation, softmax and reductions.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

TEST_CASE("rows of any length are normalised") {
  for (const int length : {1, 5, 16, 43, 2100}) {
    const std::string input = fmt::format("float[3, 7, {}]", length);
    const std::string row = fmt::format("const float[{}]", length);
    check_against_reference({
        {"y = LayerNormalization(x, scale, bias)", {input, row, row}},
        {"y, mean, spread = LayerNormalization(x, scale)", {"positive " + input, row}},
        {"y = RMSNormalization(x, scale)", {input, row}},
        {"y = Softmax(x)", {input}},
        {"y = LogSoftmax(x)", {input}},
        {"y = Softmax<axis = 1>(x)", {input}},
    });
  }
}

TEST_CASE("normalisation keeps its precision and follows its axis") {
  check_against_reference({
      {"y = LayerNormalization(x, s)", {"float[1, 4] {10000.5, 10001, 10002.25, 9999}", "float[4]"}},
      {"y = LayerNormalization(x, s)", {"float[2, 3] {inf, 1, 2, 1, nan, 2}", "float[3]"}},
      {"y = LayerNormalization<axis = 1>(x, s, b)", {"float[2, 3, 5]", "float[3, 5]", "float[1, 3, 5]"}},
      {"y = LayerNormalization(x, s, b)", {"float16[4, 50]", "const float16[50]", "float16[50]"}, {}, half_tolerance},
  });
}

TEST_CASE("a sum is fused with the normalisation that reads it") {
  const std::string input = "float[300, 70]";
  check_against_reference({
      {"s = Add(a, b) y = LayerNormalization(s, g, c)",
       {input, input, "const float[70]", "float[70]"},
       Steps{"Add+LayerNormalization"}},
      {"a = Neg(x) s = Add(a, b) y = RMSNormalization(s, g) z = Abs(s)",
       {input, input, "float[70]"},
       Steps{"Neg", "Add+RMSNormalization", "Abs"}},
      {"s = Add(a, b) y = RMSNormalization(s, g)", {input, "float[70]", "float[70]"}, Steps{"Add", "RMSNormalization"}},
  });
}

TEST_CASE("softmax survives large and missing scores") {
  const std::string scores = "float[5, 3] {1000, 999, -1000, -inf, 0, 1, -inf, -inf, -inf, 1, nan, 2, inf, 1, 2}";
  check_against_reference({
      {"y = Softmax(x)", {scores}},
      {"y = LogSoftmax(x)", {scores}},
      on_image("y = Softmax<axis = 1>(image)"),
      on_image("y = Softmax<axis = 2>(image)"),
  });
}

TEST_CASE("reductions run along neighbouring axes") {
  for (const std::string op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSumSquare"}) {
    const std::string nodes = "y = " + op + "(x, axes)";
    check_against_reference({
        {nodes, {"float[3, 5, 37]", list({-1})}},
        {nodes, {"float[2, 150, 300]", list({1})}},
        {nodes, {"float[4, 1, 6, 3]", list({0, 2})}},
        {nodes, {"float[4, 1, 3]", list({1})}},
        {nodes, {"float[2, 2] {1, nan, -inf, 3}", list({0})}},
        {nodes, {"float[2, 2] {1, nan, -inf, 3}", list({1})}},
        {"y = " + op + "<keepdims = 0>(x)", {"positive float[70, 90]"}},
        on_image("y = " + op + "(image, axes)", {list({2, 3})}),
        on_image("y = " + op + "(image, axes)", {list({1})}),
        on_image("y = " + op + "(image, axes)", {list({1, 2})}),
    });
  }
  check_against_reference(
      {{"y = ReduceLogSumExp(x, axes)", {"float[9, 37]", list({1})}},
       {"y = ReduceLogSumExp(x, axes)", {"float[4, 2] {-inf, -inf, inf, 1, nan, 1, 900, 899}", list({1})}}});
}

TEST_CASE("positions of extremes follow the reference through ties, signed zeros and NaN") {
  const std::string awkward = "float[3, 5] {1, nan, 3, nan, 0, -0.0, 0, -2, -2, -0.0, inf, -inf, inf, -inf, -1e-30}";
  for (const std::string attributes : {"<axis = 1>", "<axis = 0, keepdims = 0>", "<axis = 1, select_last_index = 1>"}) {
    const std::string nodes = fmt::format("y = ArgMax{0}(x) z = ArgMin{0}(x)", attributes);
    check_against_reference({
        {nodes, {awkward}, {}, 0},
        {nodes, {"float16[4, 700, 9]"}, {}, 0},
        {"x = MaxPool<kernel_shape = [2, 1]>(image) " + nodes, {"float[2, 21, 30, 40]"}, {}, 0},
    });
  }
  for (const std::string attributes : {"<axis = 1>", "<axis = 1, largest = 0>", "<axis = 0>"}) {
    const std::string nodes = "y, places = TopK" + attributes + "(x, k)";
    check_against_reference({
        {nodes, {awkward, "const int64[1] {3}"}, {}, 0},
        {nodes, {"float16[6, 3000, 2]", "int64[1] {5}"}, {}, 0},
    });
  }
}
