// Each method of attention, against values that were worked out on paper and against `reference`.
#include "core/execute/ahead_of_time.hpp"
#include "tests/backends/cuda/cases.hpp"
#include "tests/execute/step_counts.hpp"
#include "tests/ops/nn/attention_rows.hpp"

namespace tenon::testing::attention {
namespace {

/// A method, with a type that it takes.
struct Method {
  const char* setting;
  std::string type;
  const char* kernel;
  double tolerance;

  Config on(const Subject& subject) const {
    Config config = subject.with("attention", setting).config;
    config.plugins = {"ort-contrib"};
    return config;
  }
  /// `sizes` is as in "[2, 3]".
  std::string of(const std::string& sizes) const { return type + sizes; }
  Case::Expected result() const { return {kernel, Tolerance{tolerance, tolerance}}; }
};

const Method methods[]{{"tiles", "float", "tiles", 2e-5},
                       {"cublas", "float", "cuBLASLt", 2e-5},
                       {"cublas", "bfloat16", "cuBLASLt", 3e-2},
                       {"cudnn", "float16", "cuDNN engine", 4e-3}};

void check_operator(const Subject& subject, const Method& method) {
  const auto row = [&](const std::string& nodes, std::vector<std::string> operands) {
    for (std::string& operand : operands) {
      operand = operand.starts_with('[') ? method.of(operand) : operand;
    }
    return Case{nodes, std::move(operands), "", method.result()};
  };
  const char* query = "[2, 4, 5, 8]";
  const char* cache = "[2, 2, 7, 8]";
  const char* whole = "[1, 64, 16]";
  check(method.on(subject),
        {row("y = Attention(q, k, v)", {query, cache, "[2, 2, 7, 3]"}),
         row("y = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, v)", {whole, whole, whole}),
         row("y = Attention<q_num_heads = 2, kv_num_heads = 1, is_causal = 1>(q, k, v)",
             {whole, "[1, 64, 8]", "[1, 64, 8]"}),
         row("y = Attention<is_causal = 1>(q, k, v)", {"[1, 2, 9, 8]", "[1, 2, 4, 8]", "[1, 2, 4, 8]"}),
         row("y = Attention(q, k, v, mask)",
             {query, cache, cache, "bool[2, 1, 1, 7] {1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}"}),
         row("y = Attention<is_causal = 1>(q, k, v, mask)", {query, cache, cache, "bool[7] {0, 0, 1, 1, 0, 1, 1}"}),
         row("y = Attention<scale = 0.7>(q, k, v, mask)", {query, cache, cache, "[4, 5, 6]"}),
         row("y = Attention(q, k, v, mask)", {query, cache, cache, "float[5, 1] {0, -1e9, -inf, 1000, 3}"}),
         row("y = Attention<left_window_size = 1, right_window_size = 2>(q, k, v)", {query, cache, cache}),
         row(R"(y = Attention<is_causal = 1>(q, k, v, "", "", "", counts))", {query, cache, cache, "int64[2] {6, 3}"}),
         row(R"(y = Attention(q, k, v, "", "", "", counts))",
             {"[1, 1, 2, 1]", "[1, 1, 3, 1] {1, 2, nan}", "[1, 1, 3, 1] {3, 4, nan}", "int64[1] {2}"}),
         row(R"(y, keys, values = Attention<is_causal = 1>(q, k, v, "", old_k, old_v))",
             {query, "[2, 2, 5, 8]", "[2, 2, 5, 8]", cache, cache})});
}

void check_spelled_out(const Subject& subject, const Method& method) {
  const std::string encoder = R"(
      q, k, v = Split<axis = 2, num_outputs = 3>(x)  qh = Reshape(q, heads)  kh = Reshape(k, heads)
      vh = Reshape(v, heads)  qt = Transpose<perm = [0, 2, 1, 3]>(qh)  kt = Transpose<perm = [0, 2, 3, 1]>(kh)
      vt = Transpose<perm = [0, 2, 1, 3]>(vh)  s = MatMul(qt, kt)  masked = Add(s, mask)  w = Softmax(masked)
      lost = IsNaN(w)  safe = Where(lost, zero, w)  mixed = MatMul(safe, vt)  y = Transpose<perm = [0, 2, 1, 3]>(mixed))";
  const std::string decoder = R"(
      keys = Concat<axis = 2>(old_k, k)  values = Concat<axis = 2>(old_v, v)  kept = Neg(keys)  held = Neg(values)
      ku = Unsqueeze(keys, axis)  ke = Expand(ku, wide)  kr = Reshape(ke, merged)
      vu = Unsqueeze(values, axis)  ve = Expand(vu, wide)  vr = Reshape(ve, merged)
      kt = Transpose<perm = [0, 1, 3, 2]>(kr)  s = MatMul(q, kt)  w = Softmax(s)  y = MatMul(w, vr))";
  const std::string absorbing = method.type == "float16" ? "-65504" : "-1e30";
  const std::string past = method.of("[1, 2, 6, 8]");
  const std::string fresh = method.of("[1, 2, 3, 8]");
  check(method.on(subject),
        {{encoder,
          {method.of("[3, 64, 48]"), list({3, 64, 2, 8}), method.of("[3, 1, 1, 1] {0.5, -inf, " + absorbing + "}"),
           "const " + method.of("[1] {0}")},
          "ScaledDotProductAttention",
          method.result()},
         {decoder,
          {past, fresh, past, fresh, list({2}), list({1, 2, 3, 9, 8}), list({1, 6, 9, 8}), method.of("[1, 6, 3, 8]")},
          "ScaledDotProductAttention Neg Neg",
          method.result()}});
}

struct GroupedSizes {
  int batch;
  int tokens;
  int past;
  int total;
  const char* last_positions;
};

/// It has 4 heads of queries and 2 of keys, of 8 features each. `inputs` are those after total_sequence_length.
Case grouped(const Method& method, GroupedSizes sizes, const std::string& settings, const std::string& inputs = "",
             const std::vector<std::string>& more = {}) {
  const std::string cache = method.of(fmt::format("[{}, 2, {}, 8]", sizes.batch, sizes.past));
  std::vector<std::string> operands{method.of(fmt::format("[{}, {}, 64]", sizes.batch, sizes.tokens)), cache, cache,
                                    fmt::format("int32[{}] {{{}}}", sizes.batch, sizes.last_positions),
                                    fmt::format("const int32 {{{}}}", sizes.total)};
  operands.insert(operands.end(), more.begin(), more.end());
  return {fmt::format(R"(y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{}>(
                             x, "", "", old_k, old_v, last, total{}))",
                      settings, inputs),
          std::move(operands), "GroupQueryAttention", method.result()};
}

void check_group_query(const Subject& subject, const Method& method) {
  const std::string table = method.of("[30, 4]");
  const std::string narrow = method.of("[30, 3]");
  const std::string weight = method.of("[8]");
  const std::string ids = "int64[2, 3] {7, 2, 29, 0, 1, 5}";
  // Prompts, a step, a ragged batch, and a static cache.
  for (const GroupedSizes sizes :
       {GroupedSizes{1, 9, 0, 9, "8"}, GroupedSizes{2, 5, 0, 5, "4, 1"}, GroupedSizes{1, 1, 12, 13, "12"},
        GroupedSizes{2, 1, 10, 11, "4, 10"}, GroupedSizes{2, 2, 20, 11, "10, 7"}}) {
    const std::string bias = method.of(fmt::format("[1, 4, {}, {}]", sizes.tokens, sizes.total));
    check(method.on(subject),
          {grouped(method, sizes, ""), grouped(method, sizes, ", do_rotary = 1", ", c, s", {table, table}),
           grouped(method, sizes, ", do_rotary = 1, rotary_interleaved = 1, local_window_size = 3",
                   R"(, c, s, "", bias)", {narrow, narrow, bias})});
  }
  const GroupedSizes chunk{2, 3, 5, 8, "7, 7"};
  check(
      method.on(subject),
      {grouped(method, chunk, ", causal = 0, scale = 0.4"),
       grouped(method, chunk, ", do_rotary = 1", ", c, s, ids", {table, table, ids}),
       grouped(method, {2, 3, 0, 3, "2, 2"}, ", do_rotary = 1", ", c, s, ids", {table, table, ids}),
       grouped(method, chunk, ", do_rotary = 1, k_norm_epsilon = 0.5", R"(, c, s, "", "", "", "", "", a, b)",
               {table, table, weight, weight}),
       grouped(method, {2, 3, 12, 12, "7, 4"}, "", R"(, "", "", "", "", "", "", "", "", "", valid)",
               {"int32[2] {3, 1}"}),
       {R"(y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(q, k, v, "", "", last, total))",
        {method.of("[2, 5, 14]"), method.of("[2, 5, 7]"), method.of("[2, 5, 7]"), "int32[2] {4, 1}", "const int32 {5}"},
        "GroupQueryAttention",
        method.result()},
       {R"(y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(q, no, no, old_k, old_v, last, total))",
        {method.of("[1, 2, 16]"), method.of("[1, 0, 8]"), method.of("[1, 1, 6, 8]"), method.of("[1, 1, 6, 8]"),
         "int32[1] {5}", "const int32 {6}"},
        "GroupQueryAttention",
        method.result()}});
  // cuDNN takes neither a cap nor sinks.
  std::vector<Case> others{grouped(method, chunk, ", smooth_softmax = 1, softcap = 0.8"),
                           grouped(method, chunk, "", R"(, "", "", "", "", sinks)", {method.of("[4]")})};
  for (Case& other : others) {
    other.expected.kernel = std::string(method.setting) == "cublas" ? "cuBLASLt" : "tiles";
  }
  check(method.on(subject), others);
}

void check_split_keys(const Subject& subject) {
  const Method split{"auto", "float", "tiles, split keys", 2e-5};
  const char* cache = "float[2, 1, 300, 8]";
  check(split.on(subject), {grouped(split, {1, 1, 199, 200, "199"}, ", local_window_size = 150"),
                            grouped(split, {2, 2, 400, 131, "1, 130"}, "", R"(, "", "", "", "", sinks)", {"float[4]"}),
                            {R"(y = Attention(q, k, v, "", "", "", counts))",
                             {"float[2, 3, 1, 8]", cache, cache, "int64[2] {0, 299}"},
                             "",
                             split.result()},
                            {"y = Attention(q, k, v, mask)",
                             {"float[2, 1, 2, 8]", cache, "float[2, 1, 300, 5]", "bool[2, 300]"},
                             "",
                             split.result()}});
}

void check_bad_lengths(const Config& config) {
  const std::string model = R"(
      g (float16[1, 1, 2] x, float16[1, 1, 3, 2] past, int32[1] last, int32[1] valid, float16[3, 1] table) => (float16[] y)
      <int32 total = {5}> {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>(
            x, x, x, past, past, last, total, table, table, "", "", "", "", "", "", "", valid)
      })";
  const auto inputs = [](const char* last, const char* valid = "int32[1] {1}") {
    return std::vector<const char*>{"float16[1, 1, 2] {1}", "float16[1, 1, 3, 2] {1}", last, valid,
                                    "float16[3, 1] {1}"};
  };
  check_refusals({{model, inputs("int32[1] {4}"), "seqlens_k 4 is out of range"},
                  {model, inputs("int32[1] {-2}"), "seqlens_k -2 is out of range"},
                  {model, inputs("int32[1] {2}", "int32[1] {2}"), "query_seqlens must be from 0 to 1, got 2"},
                  {model, inputs("int32[1] {3}"), "index 3 is out of range for size 3"}},
                 config);
}

/// `nodes` make "y", "keys" and "values" from "x", which is [1, n, 16], and from caches of 2 heads of 8.
void check_carried(const Config& config, const std::string& nodes) {
  INFO(nodes);
  const std::string model = fmt::format(
      R"(g (float[1, n, 16] x, float[1, 2, p, 8] old_k, float[1, 2, p, 8] old_v) => (float[] y, float[] keys, float[] values)
         <int64[4] split = {{1, -1, 2, 8}}, int64[1] one = {{1}}> {{ {} }})",
      nodes);
  Config plain = config_for();
  plain.plugins = config.plugins;
  const Program oracle = load(model, plain);
  Context context = load(model, config).make_context({{"keys", "old_k"}, {"values", "old_v"}});
  Values fed{{"old_k", drawn("float[1, 2, 0, 8]", 1)}, {"old_v", drawn("float[1, 2, 0, 8]", 2)}};
  const StepCounts steps;
  for (const int tokens : {124, 1, 1, 1, 1, 3, 1, 1}) {
    fed["x"] = random_tensor(DType::float32, {1, tokens, 16}, steps.appends_in_place);
    const Values expected = oracle.run(fed);
    const Values actual = context.run(tokens > 100 ? fed : Values{{"x", fed["x"]}});
    REQUIRE(difference(actual.at("y"), expected.at("y"), Tolerance{2e-5, 2e-5}) == "");
    fed["old_k"] = expected.at("keys");
    fed["old_v"] = expected.at("values");
  }
  CHECK(difference(context.carried("old_v"), fed["old_v"]) == "");
  // The first append may have to find room.
  CHECK(steps.appends_in_place >= 12);
}

void check_growing_caches(const Subject& subject) {
  const std::string heads = "rows = Reshape(x, split)  k = Transpose<perm = [0, 2, 1, 3]>(rows)  v = Neg(k) ";
  for (const std::string& nodes :
       {heads + R"(y, keys, values = Attention<is_causal = 1>(k, k, v, "", old_k, old_v))",
        heads + R"(keys = Concat<axis = 2>(old_k, k)  values = Concat<axis = 2>(old_v, v)
                   kt = Transpose<perm = [0, 1, 3, 2]>(keys)  s = MatMul(k, kt)  w = Softmax(s)  y = MatMul(w, values))",
        std::string(R"(before = Shape<start = 2, end = 3>(old_k)  count = Shape<start = 1, end = 2>(x)
                       length = Add(before, count)  total = Cast<to = 6>(length)  end = Sub(length, one)
                       last = Cast<to = 6>(end)  v = Neg(x)
                       y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
                           x, x, v, old_k, old_v, last, total))")}) {
    check_carried(Method{"auto"}.on(subject), nodes);
  }
}

/// The call that fails overwrites a token of a static cache, at a position that only the device knows.
void check_undoing(const Subject& subject) {
  const char* model = R"(
      g (float[1, 1, 4] x, float[1, 2, 4, 2] old_k, float[1, 2, 4, 2] old_v, int32[1] last, int64[1] i)
        => (float[] z, float[] keys, float[] values) <int32 total = {4}> {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(x, x, x, old_k, old_v, last, total)
        z = Gather(y, i)
      })";
  Context context = load(model, Method{"auto"}.on(subject)).make_context({{"keys", "old_k"}, {"values", "old_v"}});
  const auto step = [](const char* token, const char* last, const char* index) {
    return Values{{"x", tensor(token)}, {"last", tensor(last)}, {"i", tensor(index)}};
  };
  Values first = step("float[1, 1, 4] {1, 2, 3, 4}", "int32[1] {0}", "int64[1] {0}");
  first["old_k"] = first["old_v"] = tensor("float[1, 2, 4, 2] {9}");
  context.run(first);
  const StepCounts steps;
  context.run(step("float[1, 1, 4] {5, 6, 7, 8}", "int32[1] {1}", "int64[1] {0}"));
  CHECK(steps.appends_in_place == 2);
  CHECK_ERROR("index 7 is out of range", context.run(step("float[1, 1, 4] {-1}", "int32[1] {0}", "int64[1] {7}")));
  const Tensor expected = tensor("float[1, 2, 4, 2] {1, 2, 5, 6, 9, 9, 9, 9, 3, 4, 7, 8, 9, 9, 9, 9}");
  CHECK(difference(context.carried("old_k"), expected) == "");
  CHECK(difference(context.carried("old_v"), expected) == "");
}

void check_methods(const Subject& subject) {
  for (const char* setting : {"tiles", "cublas", "cudnn"}) {
    INFO(std::string(setting));
    const Config config = Method{setting}.on(subject);
    check_attention_masks(config);
    check_spelled_out_attention(config);
    check_bad_lengths(config);
  }
  for (const Method& method : methods) {
    INFO(std::string(method.setting), " on ", method.type);
    check_operator(subject, method);
    check_spelled_out(subject, method);
    check_group_query(subject, method);
  }
  Config narrowing = Method{"cudnn"}.on(subject.with("precision", "float16"));
  const char* operand = "float[1, 2, 9, 8]";
  check(narrowing, {{"y = Attention(q, k, v)", {operand, operand, operand}, "", {"float16", Tolerance{4e-3, 4e-3}}}});
}

void check_all(const Subject& subject) {
  SUBCASE("each method") { check_methods(subject); }
  SUBCASE("teams split a long cache") { check_split_keys(subject); }
  SUBCASE("a carried cache is appended to in place") { check_growing_caches(subject); }
  SUBCASE("a failed call leaves a carried cache as it was") { check_undoing(subject); }
}

TEST_CASE("in simulation, attention is right") { check_all(simulated()); }

TEST_CASE("on a GPU, attention is right" * doctest::skip()) { check_all(gpu()); }

TEST_CASE("one recorded graph serves every length of a static cache, with no wait within") {
  const char* model = R"(
      g (float[1, 1, 8] x, float[1, 1, 200, 8] cache, int32[1] last) => (float[] z, float[] keys, float[] values)
      <int32 total = {200}> {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(x, x, x, cache, cache, last, total)
        z = Neg(y)
      })";
  Config plain = config_for();
  plain.plugins = {"ort-contrib"};
  const Program oracle = load(model, plain);
  Context context = load(model, Method{"auto"}.on(simulated())).make_context();
  simulation::Counts before;
  for (int position = 0; position < 200; position += 40) {
    const std::vector<Value> inputs{drawn("float[1, 1, 8]", 1), drawn("float[1, 1, 200, 8]", 2),
                                    tensor(fmt::format("int32[1] {{{}}}", position))};
    std::vector<Value> outputs(3);
    before = counts();
    context.run(inputs, outputs);
    CHECK(difference(outputs[0], run(oracle, inputs)[0]) == "");
  }
  CHECK(counts().captures == before.captures);
  CHECK(counts().launches == before.launches);
  CHECK(counts().waits - before.waits == 1);
}

TEST_CASE("the sizes and the type choose the method of attention") {
  const auto kernel = [](const std::string& type, const char* query, const char* cache,
                         const char* precision = "float32") {
    Config config = config_for({"cuda"});
    config.backend_settings["cuda"]["precision"] = precision;
    const std::string model = model_around("y = Attention(q, k, k)", {{type + query}, {type + cache}});
    const std::vector<Value> inputs{tensor(type + query + " {0}"), tensor(type + cache + " {0}")};
    const std::vector<StepReport> steps = describe_plan(compiling_runtime(config).load_bytes(model), inputs).steps;
    return std::ranges::find(steps, "Attention", &StepReport::op)->kernel;
  };
  const char* sentence = "[1, 12, 16, 64]";
  const char* page = "[1, 12, 256, 64]";
  CHECK(kernel("float16", sentence, sentence) == "tiles");
  CHECK(kernel("float16", page, page) == "cuDNN");
  CHECK(kernel("float", page, page) == "cuBLASLt");
  CHECK(kernel("float", page, page, "bfloat16") == "cuDNN");
  CHECK(kernel("float16", "[1, 1, 256, 512]", "[1, 1, 256, 512]") == "cuBLASLt");
  CHECK(kernel("float16", "[1, 12, 1, 64]", page) == "tiles, split keys");
  CHECK_ERROR("attention must be auto, tiles, cublas or cudnn, got fast",
              Runtime{simulated().with("attention", "fast").config});
}

}  // namespace
}  // namespace tenon::testing::attention
