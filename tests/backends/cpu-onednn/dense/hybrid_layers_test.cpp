// LinearAttention, CausalConvWithState and GroupedMatMul.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

TEST_CASE("linear attention takes every update rule, grouping of heads and kind of gate") {
  const auto attention = [](const char* outputs, const char* attributes, const char* inputs) {
    return fmt::format("{} = LinearAttention<{}>({})", outputs, attributes, inputs);
  };
  const Steps steps{"LinearAttention"};
  const std::string decay = "{-0.5, -0.125, -2}";
  for (const int length : {0, 1, 4}) {
    const auto rows = [&](int width, const std::string& values = "") {
      return fmt::format("float[2, {}, {}] {}", length, width, length > 0 ? values : "");
    };
    check_against_reference({
        {attention("y, s", "q_num_heads = 2, kv_num_heads = 2", "q, k, v, past, g, b"),
         {rows(10), rows(10), rows(150), "float[2, 2, 5, 75]", rows(2, "{-0.5}"), rows(2)},
         steps,
         1e-5},
        {attention("y, s, all", "q_num_heads = 1, kv_num_heads = 1, v_num_heads = 3", "q, k, v, , g, b"),
         {rows(5), rows(5), rows(96), rows(15), rows(1)},
         steps,
         1e-5},
        {attention("y", R"(q_num_heads = 6, kv_num_heads = 2, update_rule = "linear", scale = 2.0)", "q, k, v, past"),
         {rows(30), rows(10), rows(6), "float[2, 2, 5, 3]"},
         length > 0 ? steps : Steps{},
         1e-5},
    });
  }
  check_against_reference(
      {{attention("y, s", R"(q_num_heads = 1, kv_num_heads = 1, update_rule = "gated")", "q, k, v, past, g"),
        {"float16[1, 3, 4]", "float16[1, 3, 4]", "float16[1, 3, 40]", "float[1, 1, 4, 40]",
         "float16[1, 3, 1] " + decay},
        steps,
        2e-3}});
}

TEST_CASE("a causal convolution reads its state, whether the input is shorter than that or longer") {
  const Steps steps{"CausalConvWithState"};
  for (const int length : {0, 1, 3, 50}) {
    const std::string input = fmt::format("float[2, 70, {}]", length);
    check_against_reference({
        {R"(y, s = CausalConvWithState<activation = "silu">(x, w, b, past))",
         {input, "const float[70, 1, 4]", "const float[70]", "float[2, 70, 3]"},
         steps},
        {"y, s = CausalConvWithState<dilation = 2>(x, w)", {input, "float[70, 1, 3]"}, steps},
        {"y = CausalConvWithState(x, w)", {input, "float[70, 1, 1]"}, length > 0 ? steps : Steps{}},
    });
  }
}

TEST_CASE("a grouped matmul multiplies each row by the matrices that it chooses") {
  const Steps steps{"GroupedMatMul"};
  check_against_reference({
      {"y = GroupedMatMul(x, w, g, b)",
       {"float[3, 37]", "const float[4, 37, 450]", "int64[3, 2] {3, 0, 0, 0, 1, 3}", "const float[4, 450]"},
       steps},
      {"y = GroupedMatMul<transB = 1>(x, w, g)",
       {"float[150, 64]", "const float[2, 70, 64]", "int32[150, 1] {1}"},
       steps},
      {"y = GroupedMatMul(x, w, g)", {"float16[1, 8]", "const float16[2, 8, 5]", "int64[1, 2] {1, 0}"}, steps, 1e-3},
  });
  check_refusals({{"g (float[1, 1] x, int64[1, 1] g) => (y) <float[2, 1, 1] w = {1, 2}> { y = GroupedMatMul(x, w, g) }",
                   {"float[1, 1] {1}", "int64[1, 1] {2}"},
                   "index 2 is out of range for 2 groups"}},
                 config_for({"cpu-onednn"}));
}
