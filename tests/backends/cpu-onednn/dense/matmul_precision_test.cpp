// Matmuls and attention in bfloat16, and the kernels that they are given.
#include <hwy/targets.h>

#include "core/report/plan_report.hpp"
#include "tests/backends/cpu-onednn/dense/operands.hpp"

namespace tenon::testing::matmul_precision {
namespace {

/// Of one rounding of each factor, over sums of random terms.
constexpr double rounding_tolerance = 1e-2;

Config with_settings(const char* precision, const char* kernels = nullptr) {
  Config config = config_for({"cpu-onednn", "reference"});
  config.backend_settings["cpu-onednn"]["precision"] = precision;
  if (kernels != nullptr) {
    config.backend_settings["cpu-onednn"]["kernels"] = kernels;
  }
  return config;
}

void check_in_bfloat16(const std::vector<Comparison>& cases) {
  check_against_reference(cases, with_settings("bfloat16"));
}

/// Nodes that make `name` from `name_drawn`, as floats that bfloat16 holds exactly.
std::string rounded(const char* name) {
  return fmt::format("{0}_half = Cast<to = 16>({0}_drawn) {0} = Cast<to = 1>({0}_half) ", name);
}

/// The steps that name a kernel, each as "kernel" or "kernel {layout}". Operands are zeros.
Steps kernels_of(const Config& config, const std::string& nodes, const std::vector<std::string>& operands) {
  std::vector<FreeValue> values;
  std::vector<Value> feeds;
  for (const std::string& operand : operands) {
    const bool is_constant = operand.starts_with("const ");
    const std::string text = operand.substr(is_constant ? 6 : 0);
    const Tensor elements = tensor(text.ends_with('}') ? text : text + " {0}");
    values.push_back({text.substr(0, text.find(" {")), is_constant ? elements : Tensor()});
    if (!is_constant) {
      feeds.emplace_back(elements);
    }
  }
  Steps kernels;
  for (const StepReport& step : describe_plan(Runtime(config).load_bytes(model_around(nodes, values)), feeds).steps) {
    if (!step.kernel.empty()) {
      const std::string& layout = step.outputs.front().layout;
      kernels.push_back(layout.empty() ? step.kernel : fmt::format("{} {{{}}}", step.kernel, layout));
    }
  }
  return kernels;
}

bool has_instructions() {
#if HWY_ARCH_X86
  return __builtin_cpu_supports("avx512bf16") && (hwy::SupportedTargets() & HWY_AVX3) != 0;
#else
  return false;
#endif
}

const std::string feed_forward = "p = MatMul(x, up) h = Gelu(p) y = MatMul(h, down)";
const std::vector<std::string> feed_forward_operands{"float[13, 24]", "const float[24, 80]", "const float[80, 24]"};
const std::string attention_and_projection = R"(
    s = MatMul(q, k) m = Add(s, mask) w = Softmax(m) o = MatMul(w, v) t = Transpose<perm = [0, 2, 1, 3]>(o)
    r = Reshape(t, shape) y = MatMul(r, weights))";

std::vector<std::string> attention_operands(int queries, int keys, int features, const char* type = "float") {
  return {fmt::format("{}[1, 2, {}, {}]", type, queries, features),
          fmt::format("{}[1, 2, {}, {}]", type, features, keys),
          fmt::format("{}[{}, {}]", type, queries, keys),
          fmt::format("{}[1, 2, {}, {}]", type, keys, features),
          list({queries, 2 * features}),
          fmt::format("const {}[{}, 8]", type, 2 * features)};
}

TEST_CASE("bfloat16 matmuls sum exact factors in float32, at every edge of a tile, a pair and a slab") {
  struct Sizes {
    int rows, depth, columns;
  };
  for (const auto [rows, depth, columns] :
       {Sizes{1, 40, 150}, {3, 9, 70}, {8, 16, 33}, {13, 791, 20}, {25, 31, 7}, {140, 10, 50}}) {
    const std::string left = fmt::format("float[{}, {}]", rows, depth);
    const std::string factors = rounded("a") + rounded("b");
    check_in_bfloat16({
        {factors + "p = MatMul(a, b) y = Add(p, r)",
         {left, fmt::format("const float[{}, {}]", depth, columns), fmt::format("float[{}, {}]", rows, columns)}},
        {factors + "y = Gemm<transB = 1, alpha = 0.5>(a, b, c)",
         {left, fmt::format("const float[{}, {}]", columns, depth), fmt::format("const float[{}]", columns)}},
        {factors + "y = MatMul(a, b)", {left, fmt::format("float[2, {}, {}]", depth, columns)}},
    });
  }
}

TEST_CASE("the pair that ends a row of odd length takes nothing from the next row") {
  std::string elements = "1";
  for (int index = 1; index < 14 * 9; ++index) {
    elements += index == 9 ? ", nan" : ", 1";
  }
  const std::string rows = "float[1, 1, 14, 9] {" + elements + "}";
  const std::string plain = "float[1, 1, 14, 9]";
  check_in_bfloat16({
      {"y = MatMul(a, b)", {rows, "const float[9, 20]"}, {}, rounding_tolerance},
      {"y = MatMul(a, b)", {rows, "float[2, 9, 20]"}, {}, rounding_tolerance},
      {"y = Attention(q, k, v)", {rows, plain, plain}, {}, rounding_tolerance},
      {"y = Attention<is_causal = 1>(q, k, v)", {plain, rows, plain}, {}, rounding_tolerance},
  });
}

TEST_CASE("narrow activations pass between linear layers and from attention") {
  const std::string input = "float[13, 24]";
  const std::string up = "const float[24, 80]";
  const std::string down = "const float[80, 24]";
  check_in_bfloat16({
      {feed_forward, feed_forward_operands, {}, rounding_tolerance},
      {feed_forward, {"float16[13, 24]", "const float16[24, 80]", "const float16[80, 24]"}, {}, rounding_tolerance},
      {"p = MatMul(x, up) s = Add(p, r) y = MatMul(s, down)",
       {input, up, "float[13, 80]", down},
       {},
       rounding_tolerance},
      {"p = MatMul(x, up) h = Tanh(p) s = Mul(h, r) y = MatMul(s, down)",
       {input, up, "float[13, 80]", down},
       {},
       rounding_tolerance},
      {"p = MatMul(x, up) h = Relu(p) y = MatMul(h, down)",
       {input, "const float[24, 46]", "const float[46, 5]"},
       {},
       rounding_tolerance},
      {"p = MatMul(x, gate) g = Sigmoid(p) a = Mul(p, g) u = MatMul(x, up) h = Mul(a, u) y = MatMul(h, down)",
       {input, up, up, down},
       {},
       rounding_tolerance},
      {attention_and_projection, attention_operands(70, 141, 9), {}, rounding_tolerance},
      {attention_and_projection, attention_operands(1, 20, 16), {}, rounding_tolerance},
      {"y = Attention<is_causal = 1>(q, k, v)",
       {"float[1, 4, 40, 16]", "float[1, 2, 40, 16]", "float[1, 2, 40, 5]"},
       {},
       rounding_tolerance},
      {"t = Transpose(w) e = Gather(t, tokens) y = MatMul(e, w)",
       {"const float[9, 40]", "int64[3] {0, 39, -7}"},
       {},
       rounding_tolerance},
  });
}

TEST_CASE("a lower precision leaves alone what decides an index, and short sums") {
  check_in_bfloat16({
      {"p = MatMul(x, w) s = Softmax(p) y, i = TopK(s, k)", {"float[13, 24]", "const float[24, 80]", list({3})}},
      {"p = MatMul(x, w) s = Exp(p) y = Ceil(s)", {"float[13, 24]", "const float[24, 80]"}},
      {"p = MatMul(x, w) y = ArgMax<axis = 1>(p) z = Neg(p)", {"float[13, 24]", "float[24, 80]"}},
      {"y = MatMul(positions, frequencies)", {"float[16, 1]", "float[1, 40]"}},
  });
}

TEST_CASE("bfloat16 models run on this backend") {
  constexpr double tolerance = 2e-2;
  const std::string rows = "bfloat16[13, 24]";
  const std::string heads = "bfloat16[1, 2, 11, 16]";
  check_against_reference({
      {feed_forward, {rows, "const bfloat16[24, 80]", "const bfloat16[80, 24]"}, {}, tolerance},
      {"y = Gemm<transA = 1>(a, b, c)", {"bfloat16[9, 14]", "bfloat16[9, 5]", "bfloat16[5]"}, {}, tolerance},
      {attention_and_projection, attention_operands(20, 30, 8, "bfloat16"), {}, tolerance},
      {R"(y, keys, values = Attention<is_causal = 1>(q, k, v, "", past_keys, past_values))",
       {heads, heads, heads, heads, heads},
       {},
       tolerance},
      {"y = RotaryEmbedding(x, cosines, sines)", {heads, "bfloat16[1, 11, 8]", "bfloat16[1, 11, 8]"}, {}, tolerance},
      {"s = Add(a, b) n = LayerNormalization(s, scale) y = Softmax(n)",
       {rows, rows, "const bfloat16[24]"},
       {},
       tolerance},
      {"y = ReduceMean(x, axes) i = ArgMax<axis = 1>(x) c = CumSum(x, axis)",
       {rows, list({1}), "const int64 {1}"},
       {},
       tolerance},
      {"y = GRU<hidden_size = 4>(x, w, r)",
       {"bfloat16[3, 1, 5]", "const bfloat16[1, 12, 5]", "const bfloat16[1, 12, 4]"},
       {},
       tolerance},
      {"y = DFT(x)", {"bfloat16[2, 8, 1]"}, {}, tolerance},
  });
}

TEST_CASE("a plan names the arithmetic of each matmul, and the reason for an exception" *
          doctest::skip(!has_instructions())) {
  const Config config = with_settings("bfloat16", "highway");
  CHECK(kernels_of(config, feed_forward, feed_forward_operands) ==
        Steps{"highway, bfloat16 {bfloat16}", "highway, bfloat16"});
  CHECK(kernels_of(with_settings("bfloat16", "onednn"), attention_and_projection, attention_operands(70, 141, 8)) ==
        Steps{"onednn, bfloat16 {bfloat16}", "onednn, bfloat16"});
  CHECK(kernels_of(config, feed_forward + " z = Neg(h)", feed_forward_operands) ==
        Steps{"highway, bfloat16", "highway, bfloat16"});
  CHECK(kernels_of(config, feed_forward + " i = ArgMax(y)", feed_forward_operands) ==
        Steps{"highway, bfloat16", "highway, float32 (decides a shape or an index)"});
}

TEST_CASE("without the instructions, a plan says that it computes in float32") {
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1));
  const Steps kernels = kernels_of(with_settings("bfloat16", "highway"), feed_forward, feed_forward_operands);
  hwy::SetSupportedTargetsForTest(0);
  CHECK(kernels == Steps(2, "highway, float32 (no bfloat16 instructions)"));
}

TEST_CASE("oneDNN takes linear layers, batched matmuls and attention if it is asked to") {
  const Config config = with_settings("float32", "onednn");
  CHECK(kernels_of(config, feed_forward, feed_forward_operands) == Steps(2, "onednn"));
  CHECK(kernels_of(config, "y = MatMul(a, b)", {"float[2, 1, 4, 5]", "float[3, 5, 6]"}) == Steps{"onednn"});
  CHECK(kernels_of(config, attention_and_projection, attention_operands(1, 20, 16)) == Steps(2, "onednn"));
}

TEST_CASE("oneDNN takes the quantized weights for which it has fast code" * doctest::skip(!has_instructions())) {
  const Config config = with_settings("float32", "onednn");
  const std::string dequantized = "w = DequantizeLinear<axis = 0, block_size = 16>(q, s) y = MatMul(x, w)";
  for (const char* weights : {"const int4[32, 6]", "const uint8[32, 6]"}) {
    CHECK(kernels_of(config, dequantized, {weights, "const float[2, 6] {1}", "float[3, 32]"}) == Steps{"onednn"});
  }
  const std::string integers = "y = MatMulInteger(x, w, x_zero, w_zero)";
  CHECK(kernels_of(config, integers, {"uint8[3, 32]", "const uint8[32, 2]", "uint8", "const uint8 {7}"}) ==
        Steps{"onednn, int8"});
  CHECK(kernels_of(config, integers, {"uint8[3, 32]", "const uint8[32, 2]", "uint8", "const uint8[2] {7, 8}"}) ==
        Steps{"highway, int8 (oneDNN has no fast code for it)"});
}

}  // namespace
}  // namespace tenon::testing::matmul_precision
