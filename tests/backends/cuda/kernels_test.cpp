// The backend's own kernels against `reference`: the same tables in simulation and on a GPU.
#include "tests/backends/cuda/cases.hpp"

namespace tenon::testing {
namespace {

void check_formulas(const Config& config) {
  const std::string edges = "float[11] {-inf, -100, -2.5, -0.5, 0, 0.001, 0.5, 1.5, 100, inf, nan}";
  for (const char* op : {"Abs",
                         "Ceil",
                         "Cos",
                         "Elu",
                         "Erf",
                         "Exp",
                         "Floor",
                         "Gelu",
                         R"(Gelu<approximate = "tanh">)",
                         "HardSigmoid",
                         "HardSwish",
                         "IsInf",
                         "IsInf<detect_negative = 0>",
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
                         "Swish",
                         "Tanh",
                         "ThresholdedRelu",
                         "Cast<to = 9>",
                         "Cast<to = 16>"}) {
    const std::string node = fmt::format("y = {}(x)", op);
    check(config, {{node, {edges}}, {node, {"float16[3, 7]"}}});
  }
  for (const char* op :
       {"Add", "Sub", "Mul", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    const std::string node = fmt::format("y = {}(a, b)", op);
    check(config, {{node, {"bfloat16[2, 1, 5]", "bfloat16[3, 1]"}}, {node, {"int8[40]", "int8[40, 1]"}}});
  }
  const std::vector<std::string> divisions{"int64[4, 1] {-9223372036854775808, -7, 0, 7}", "int64[3] {-1, -2, 3}"};
  check(config,
        {{"q = Div(a, b) r = Mod(a, b) s = Mod<fmod = 1>(a, b)", divisions},
         {"y = Mod(a, b)", {"float[6, 1] {-7.5, -6, 0, 6, 7.5, inf}", "float[5] {-3, 2, 0, inf, -inf}"}},
         {"y = Pow(x, n)", {"float[6, 1]", "int32[3] {2, 3, -1}"}},
         {"y = Sum(a, b, c) z = Sum(a)", {"float16[4]", "float16[2, 1]", "float16"}},
         {R"(y = Clip(x, low, high) z = Clip(x, "", high) w = Clip(x, low))", {edges, "float {-1}", "float {1}"}},
         {"y = Cast<to = 3>(x) z = Cast<to = 10>(x)", {"int32[3] {300, -129, 70000}"}},
         {"y = Cast<to = 6>(x)", {"float[3] {-2.7, 2.7, 1e9}"}},
         {"y = Add(a, b)", {"float[0, 3]", "float[3]"}}});
}

void check_chains(const Config& config) {
  check(config,
        {{"s = Add(x, b) g = Sigmoid(s) y = Mul(s, g)", {"float[5, 7]", "float[7]"}, "Add+Sigmoid+Mul"},
         {"s = Add(x, b) y = Tanh(s) z = Softmax(s)", {"float[5, 7]", "float[7]"}, "Add Tanh Softmax"},
         {"l = LessOrEqual(i, j) k = And(l, m) e = Expand(k, shape) y = Where(e, a, b)",
          {"int64[6]", "int64[4, 1]", "bool[2, 1, 6]", list({3, 2, 4, 6}), "float[4, 6]", "const float {-1e30}"},
          "LessOrEqual+And+Expand+Where"},
         {"s = Add(a, b) y = Equal(s, a)", {"float16[2] {2048, 2}", "float16 {1}"}, "Add+Equal"},
         {"s = Mul(a, a) y = Cast<to = 7>(s)", {"int8[9]"}, "Mul+Cast"},
         {"s = Sum(a, b, c, d, e) y = Max(s, f, g, h, i)", std::vector<std::string>(9, "float[3]"), "Sum Max"}});
}

void check_epilogues(const Config& config) {
  const std::string edges = "{nan, inf, -inf, 2, -2}";
  for (const std::string nodes : {"y = Relu(p)", "s = Sigmoid(p) y = Mul(p, s)", "y = HardSwish(p)", "y = Gelu(p)"}) {
    check(config, {{"p = MatMul(x, w) " + nodes, {"float[5, 1] " + edges, "const float[1, 2] {1, -1}"}},
                   {"p = Conv(x, w) " + nodes, {"float[1, 1, 1, 5] " + edges, "const float[2, 1, 1, 1] {1, -1}"}}});
  }
  const std::vector<std::string> operands{"float[1, 2] {41, 82}", "const float[2, 2] {1, 0, 0, 1}", "const float {41}"};
  check(config, {{"p = MatMul(x, w) q = Div(p, n) y = Floor(q)", operands, "MatMul Div+Floor"},
                 {"p = MatMul(x, w) a = Mul(p, n) s = Sigmoid(a) y = Mul(p, s)", operands, "MatMul+Mul+Sigmoid+Mul"}});
}

void check_movement(const Config& config) {
  for (const std::string type : {"uint8", "float16", "float", "int64"}) {
    const std::string x = type + "[2, 3, 4, 8]";
    check(config,
          {{"y = Transpose<perm = [0, 2, 1, 3]>(x) z = Transpose(x)", {x}},
           {"y = Slice(x, starts, ends, axes, steps)", {x, list({2, 1}), list({-9, 7}), list({1, 3}), list({-2, 1})}},
           {"y = Concat<axis = 3>(a, b, a, c, a, b, b, a)", {x, type + "[2, 3, 4, 3]", type + "[2, 3, 4, 0]"}},
           {"y = Concat<axis = 0>(a, b)", {type + "[0, 2]", type + "[3, 2]"}},
           {"a, b, c = Split<axis = 3>(x, sizes)", {x, list({1, 0, 7})}},
           {"y = Tile(x, repeats)", {x, list({1, 2, 1, 3})}},
           {"y = Expand(x, shape)", {type + "[3, 1]", list({2, 3, 5})}},
           {"y = Gather<axis = 1>(x, i) z = Gather<axis = 3>(x, i)", {x, "int32[2, 2] {2, -3, 0, -1}"}},
           {"y = GatherElements<axis = 2>(x, i)", {x, "int64[1, 2, 1, 3] {3, -4, 0, 1, 2, -1}"}},
           {"y = Pad(x, pads, value)", {x, list({0, 1, -1, 2, 1, 0, 2, -3}), type}}});
  }
  for (const char* mode : {"edge", "reflect", "wrap"}) {
    check(config, {{fmt::format(R"(y = Pad<mode = "{}">(x, pads))", mode), {"float[4, 3]", list({-1, 2, 2, 1})}}});
  }
  check(config,
        {{"y = GatherND<batch_dims = 1>(x, i)", {"float[2, 3, 4, 5]", "int64[2, 2, 2] {0, 3, -1, -4, 2, 1, 1, 0}"}},
         {"y = Trilu(x) z = Trilu<upper = 0>(x, k)", {"int16[2, 4, 5]", "int64 {-1}"}},
         {R"(y = DepthToSpace<blocksize = 2>(x) z = DepthToSpace<blocksize = 2, mode = "CRD">(x))",
          {"float[2, 12, 3, 5]"}},
         {R"(y = SpaceToDepth<blocksize = 2>(x) z = SpaceToDepth<blocksize = 2, mode = "CRD">(x))",
          {"float16[2, 3, 4, 6]"}}});
  check(config, {{"y = Transpose<perm = [1, 0, 2]>(x) z = Relu(y)", {"float[1, 4, 3]"}},
                 {"y = ConstantOfShape<value = float16[1] {15360}>(shape)", {"int64[2] {3, 4}"}},
                 {"y = Range(a, b, c)", {"int64 {10}", "int64 {-3}", "int64 {-4}"}},
                 {"y = Range(a, b, c)", {"float {0.5}", "float {3}", "float {0.25}"}}});
}

void check_rows(const Config& config) {
  for (const std::string type : {"float", "float16", "bfloat16"}) {
    check(config,
          {{"y = Softmax<axis = 1>(x) z = LogSoftmax(x)", {type + "[2, 5, 1100]"}},
           {"y, mean, inverse = LayerNormalization(x, s, b)", {type + "[3, 70]", type + "[70]", type + "[3, 1]"}},
           {"y = RMSNormalization<axis = 1>(x, s)", {type + "[2, 3, 5]", type + "[5]"}}});
  }
  for (const char* op : {"Sum", "Mean", "L1", "SumSquare", "Prod", "Max", "Min"}) {
    const std::string node = fmt::format("y = Reduce{}(x, axes)", op);
    check(config, {{node, {"float[7, 3, 9]", list({0, 2})}}, {node, {"int32[2, 3]", list({1})}}});
  }
  check(config, {{"y = Softmax(x)", {"float[3, 2] {1000, 999, -inf, 0, -inf, -inf}"}},
                 {"y = ReduceL2(x) z = ReduceLogSumExp(x) a = Abs(x) w = ReduceLogSum(a)", {"float[50, 70]"}},
                 {"y = ArgMax<axis = 1>(x) z = ArgMin<axis = 1, select_last_index = 1>(x)", {"int8[3, 2000]"}},
                 {"y = ArgMin(x) z = ReduceMax(x)", {"float[4] {1, nan, -inf, nan}"}}});
}

void check_normalizations(const Config& config) {
  const std::string each = "float[4]";
  check(config,
        {{"y = BatchNormalization(x, s, b, m, v)", {"float[2, 4, 3]", each, each, each, "float[4] {1, 2, 3, 4}"}},
         {"y = InstanceNormalization(x, s, b)", {"float[2, 4, 3, 5]", each, each}},
         {"y = GroupNormalization<num_groups = 2>(x, s, b)", {"float[2, 4, 3, 5]", each, each}}});
}

void check_layouts(const Config& config) {
  const std::string image = "p = Conv(x, w) ";
  const std::string x = "float[2, 4, 3, 5]";
  const std::string w = "const float[4, 4, 1, 1]";
  const auto kept = [](const char* steps) { return fmt::format("Convert Conv {} Convert", steps); };
  check(config, {{image + "s = Mul(p, c) y = Add(s, d)", {x, w, "float[4, 1, 1]", x}, kept("Mul+Add")},
                 {image + "y = Concat<axis = 1>(p, d)", {x, w, "float[2, 3, 3, 5]"}, kept("Concat")},
                 {image + "y = Softmax<axis = 1>(p)", {x, w}, kept("Softmax")},
                 {image + "y = Pad(p, pads)", {x, w, list({0, 1, 2, 0, 0, 0, 1, 1})}, kept("Pad")},
                 {image + "y = DepthToSpace<blocksize = 2>(p)", {x, w}, kept("DepthToSpace")},
                 {image + "a, b = Split<axis = 1, num_outputs = 2>(p) y = Sub(a, b)", {x, w}, kept("Split Sub")},
                 {image + "y = ReduceMean(p, axes)", {x, w, list({2, 3})}, "Convert Conv ReduceMean"},
                 {image + "y = Transpose<perm = [0, 2, 3, 1]>(p)", {x, w}, "Convert Conv Transpose"}});

  const std::string window =
      "<kernel_shape = [3, 3], strides = [2, 3], dilations = [2, 1], pads = [1, 2, 2, 0], ceil_mode = 1";
  for (const std::string& pool :
       {"MaxPool" + window + ">", "AveragePool" + window + ">", "AveragePool" + window + ", count_include_pad = 1>",
        std::string("GlobalMaxPool"), std::string("GlobalAveragePool")}) {
    check(config, {{fmt::format("y = {}(x)", pool), {"float16[2, 3, 9, 8]"}},
                   {fmt::format("{} y = {}(p)", image, pool), {"float[2, 4, 19, 18]", w}}});
  }
}

void check_attention(const Config& config) {
  const std::string cached = "y, keys, values = Attention<is_causal = 1, softcap = 0.7>(q, k, v, mask, old_k, old_v)";
  const std::string fresh = "float[2, 2, 11, 64]";
  const std::string past = "float[2, 2, 300, 64]";
  const std::string half = "float16[1, 2, 9, 8]";
  check(config,
        {{cached, {"float[2, 6, 11, 64]", fresh, fresh, "float[6, 11, 311]", past, past}, "Attention"},
         {"y = Attention<q_num_heads = 4, kv_num_heads = 2, scale = 0.3>(q, k, v, mask)",
          {"float[2, 2, 32]", "float[2, 3, 16]", "float[2, 3, 10]", "bool[2, 3] {1, 0, 1, 0, 0, 0}"}},
         {R"(y = Attention(q, k, v, mask, "", "", counts))", {half, half, half, "float16[9, 7]", "int64[1] {5}"}},
         {"y = Attention(q, k, v)", {"float[1, 1, 9, 600]", "float[1, 1, 20, 600]", "float[1, 1, 20, 3]"}}});

  const std::string encoder = R"(
      qt = Transpose<perm = [0, 2, 1, 3]>(q)  kt = Transpose<perm = [0, 2, 3, 1]>(k)
      vt = Transpose<perm = [0, 2, 1, 3]>(v)  qs = Mul(qt, scale)  ks = Mul(scale, kt)
      s = MatMul(qs, ks)  masked = Add(mask, s)  w = Softmax(masked)  lost = IsNaN(w)  safe = Where(lost, zero, w)
      mixed = MatMul(safe, vt)  y = Transpose<perm = [0, 2, 1, 3]>(mixed))";
  const std::string each = "float[2, 13, 3, 20]";
  const std::string fused = "ScaledDotProductAttention";
  for (const char* mask : {"float[2, 1, 1, 13]", "float[2, 1, 1, 1] {0, -inf}"}) {
    check(config, {{encoder, {each, each, each, "const float {0.6}", mask, "const float[1] {0}"}, fused}});
  }
  check(config,
        {{"s = MatMul(q, k) d = Div(s, n) m = Where(keep, d, low) w = Softmax(m) y = MatMul(w, v)",
          {"float[3, 5, 4]", "float[4, 6]", "const float {2}", "bool[5, 6]", "const float {-1e9}", "float[3, 6, 2]"},
          fused}});
}

void check_bcq(const Config& config) {
  const std::string clusters = "const int32[3, 2] {1, 4, 2, 0, 3, 2}";
  const std::string binary = "int32[10, 3]";
  for (const char* x : {"float[70, 1]", "float[70, 3]", "float[70, 17]"}) {
    check(config, {{R"(y = example.bcq.BCQFullyConnected<hidden_size = 70, activation = "relu">(x, s, b, bias, c))",
                    {x, "float[10]", binary, "float[6]", clusters}}});
  }
  for (const int axis : {0, 1}) {
    check(config, {{fmt::format("y = example.bcq.BCQGather<hidden_size = 70, axis = {}>(s, b, i, c)", axis),
                    {"float[10]", binary, "int64[2, 2] {5, -6, 3, -1}", clusters}}});
  }
}

void check_faults(const Config& config) {
  const Program program = Runtime(config).load_bytes(
      model_around("g = Gather(x, i) y = Div(g, d)", {{"int32[3]"}, {"int64[1]"}, {"int32[1]"}}));
  const auto call = [&](const char* index, const char* divisor) {
    return run(program, {tensor("int32[3] {4, 6, 8}"), tensor(index), tensor(divisor)})[0];
  };
  CHECK_THROWS_WITH(call("int64[1] {-4}", "int32[1] {2}"), doctest::Contains("index -4 is out of range for size 3"));
  CHECK_THROWS_WITH(call("int64[1] {1}", "int32[1] {0}"), doctest::Contains("integer division of 6 by zero"));
  CHECK(difference(call("int64[1] {2}", "int32[1] {2}"), tensor("int32[1] {4}")) == "");
}

void check_everything(const Subject& subject) {
  Config config = subject.config;
  config.plugins = {"bcq", subject.bcq_kernels};
  SUBCASE("element-wise formulas") { check_formulas(config); }
  SUBCASE("chains") { check_chains(config); }
  SUBCASE("epilogues") { check_epilogues(config); }
  SUBCASE("data movement") { check_movement(config); }
  SUBCASE("softmax, normalisation and reductions") { check_rows(config); }
  SUBCASE("normalisations that are decomposed") { check_normalizations(config); }
  SUBCASE("channels stay last") { check_layouts(config); }
  SUBCASE("attention") { check_attention(config); }
  SUBCASE("BCQ") { check_bcq(config); }
  SUBCASE("bad data is an error, and the next call works") { check_faults(config); }
}

TEST_CASE("in simulation, the own kernels agree with reference") { check_everything(simulated()); }

TEST_CASE("on a GPU, the own kernels agree with reference" * doctest::skip()) { check_everything(gpu()); }

}  // namespace
}  // namespace tenon::testing
