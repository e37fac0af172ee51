// Attention, as an operator and spelled out.
#include "tests/backends/cpu-onednn/dense/operands.hpp"
#include "tests/ops/nn/attention_rows.hpp"

using namespace tenon::testing;

namespace {

const Steps fused{"ScaledDotProductAttention"};
constexpr double attention_tolerance = 5e-6;

std::string heads(int batch, int count, int positions, int features) {
  return fmt::format("float[{}, {}, {}, {}]", batch, count, positions, features);
}

}  // namespace

TEST_CASE("attention follows its masks") {
  check_attention_masks(config_for({"cpu-onednn", "reference"}));
  check_spelled_out_attention(config_for({"cpu-onednn"}));
}

TEST_CASE("the Attention operator takes windows and a static cache that span several chunks of queries") {
  const std::string cache = heads(2, 2, 150, 16);
  for (const std::string settings : {"is_causal = 1", "left_window_size = 20, right_window_size = 3"}) {
    check_against_reference({{"y = Attention<" + settings + R"(>(q, k, v, mask, "", "", lengths))",
                              {heads(2, 4, 101, 16), cache, cache, "float[101, 140]", "int64[2] {137, 30}"},
                              Steps{"Attention"},
                              attention_tolerance}});
  }
}

TEST_CASE("the Attention operator takes groups, caches, masks and a causal order") {
  struct Sizes {
    int batch, heads, key_heads, queries, past, features;
  };
  for (const auto [batch, count, key_count, queries, past, features] :
       {Sizes{1, 4, 4, 1, 37, 64}, {2, 6, 2, 3, 0, 5}, {1, 3, 1, 101, 20, 24}, {3, 2, 2, 9, 1, 33}}) {
    const std::string query = heads(batch, count, queries, features);
    const std::string key = heads(batch, key_count, queries, features);
    const std::string cache = heads(batch, key_count, past, features);
    const std::string mask = fmt::format("float[{}, {}]", queries, past + queries);
    check_against_reference({
        {"y = Attention<is_causal = 1>(q, k, v)",
         {query, key, heads(batch, key_count, queries, 7)},
         Steps{"Attention"},
         attention_tolerance},
        {"y, keys, values = Attention<is_causal = 1, softcap = 0.7>(q, k, v, mask, past_keys, past_values)",
         {query, key, key, mask, cache, cache},
         Steps{"Attention"},
         attention_tolerance},
    });
  }
  check_against_reference({
      {"y = Attention<q_num_heads = 4, kv_num_heads = 2, scale = 0.3>(q, k, v, mask)",
       {"float[2, 2, 32]", "float[2, 3, 16]", "float[2, 3, 10]", "bool[2, 3] {1, 0, 1, 0, 0, 0}"},
       Steps{"Attention"}},
      {"y = Attention(q, k, v)",
       {"float16[1, 2, 9, 8]", "float16[1, 2, 9, 8]", "float16[1, 2, 9, 8]"},
       Steps{"Attention"},
       half_tolerance},
  });
}

TEST_CASE("an encoder's attention is fused with its transposes, scales, mask and guard") {
  const std::string nodes = R"(
      qt = Transpose<perm = [0, 2, 1, 3]>(q)  kt = Transpose<perm = [0, 2, 3, 1]>(k)
      vt = Transpose<perm = [0, 2, 1, 3]>(v)  qs = Mul(qt, scale)  ks = Mul(scale, kt)
      scores = MatMul(qs, ks)  masked = Add(mask, scores)  weights = Softmax(masked)
      missing = IsNaN(weights)  guarded = Where(missing, zero, weights)
      mixed = MatMul(guarded, vt)  y = Transpose<perm = [0, 2, 1, 3]>(mixed))";
  const auto operands = [](const std::string& each, const std::string& mask) {
    return std::vector<std::string>{each, each, each, "const float {0.6}", mask, "const float[1] {0}"};
  };
  check_against_reference({
      {nodes, operands(heads(2, 53, 3, 20), "float[2, 1, 1, 53]"), fused, attention_tolerance},
      {nodes, operands(heads(1, 2, 3, 8), "float[2, 2] {0, -inf, -inf, -inf}"), fused, attention_tolerance},
      // A mask that repeats along the keys runs in parts.
      {nodes, operands(heads(1, 4, 2, 8), "float[4, 1]"), {}, attention_tolerance},
  });
}

TEST_CASE("a decoder's attention is fused with its cache and its repeated heads") {
  const std::string nodes = R"(
      vt = Transpose<perm = [0, 2, 1, 3]>(v)
      keys = Concat<axis = 2>(past_keys, k)  values = Concat<axis = -2>(past_values, vt)
      k1 = Unsqueeze(keys, axis)  k2 = Expand(k1, copies)  k3 = Reshape(k2, merged)
      v1 = Unsqueeze(values, axis)  v2 = Expand(v1, copies)  v3 = Reshape(v2, merged)
      kt = Transpose<perm = [0, 1, 3, 2]>(k3)  scores = MatMul(q, kt)  scaled = Div(scores, root)
      weights = Softmax(scaled)  y = MatMul(weights, v3)  kept_keys = Neg(keys)  kept_values = Neg(values))";
  for (const int fresh : {1, 14}) {
    const std::string past = heads(2, 2, 19, 16);
    check_against_reference({{nodes,
                              {heads(2, fresh, 2, 16), past, heads(2, 2, fresh, 16), past, list({2}),
                               list({1, 1, 3, 1, 1}), list({2, 6, -1, 16}), heads(2, 6, fresh, 16), "const float {4}"},
                              Steps{fused[0], "Neg", "Neg"},
                              attention_tolerance}});
  }
}

TEST_CASE("attention of other ranks and masks is fused") {
  const std::string flags = "bool[2, 3] {1, 0, 1, 0, 1, 1}";
  check_against_reference({
      {"s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)", {"float[5, 9]", "float[9, 40]", "float[40, 3]"}, fused},
      {"s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)",
       {"float[4, 5, 9]", "float[1, 9, 6]", "float[1, 6, 3]"},
       fused},
      {"s = MatMul(q, k) m = Where(c, s, low) b = Add(m, bias) t = Mul(b, half) w = Softmax(t) y = MatMul(w, v)",
       {"float[4, 2, 9]", "float[4, 9, 3]", flags, "const float {-1e9}", "float[4, 1, 3]", "const float {0.5}",
        "float[4, 3, 5]"},
       fused},
      {"s = MatMul(q, k) m = Where(c, low, s) w = Softmax(m) y = MatMul(w, v)",
       {"float[2, 9]", "float[9, 3]", flags, "const float {-inf}", "float[3, 5]"},
       fused},
  });
}

TEST_CASE("attention is right for every width of a tile, and when a long cache is split") {
  struct Sizes {
    int heads, key_heads, queries, past, features;
  };
  for (const auto [count, key_count, queries, past, features] :
       {Sizes{3, 1, 1, 530, 32}, {7, 1, 1, 300, 20}, {12, 1, 1, 270, 16}, {1, 1, 35, 99, 100}, {2, 2, 67, 0, 3}}) {
    for (const std::string type : {"float", "float16"}) {
      const auto sized = [&, features = features](int rows, int positions) {
        return fmt::format("{}[1, {}, {}, {}]", type, rows, positions, features);
      };
      check_against_reference({{R"(y, keys, values = Attention<is_causal = 1, left_window_size = 290>(
                                       q, k, v, "", past_keys, past_values))",
                                {sized(count, queries), sized(key_count, queries), sized(key_count, queries),
                                 sized(key_count, past), sized(key_count, past)},
                                Steps{"Attention"},
                                type == "float" ? attention_tolerance : half_tolerance}});
    }
  }
}

TEST_CASE("blocks that a mask hides are skipped only where that changes nothing") {
  // Key 150 gets the extra term. Its block is hidden from the first tile of queries.
  const std::string nodes = R"(
      steps = Range(zero, count, one)  column = Unsqueeze(steps, last)  later = Greater(steps, column)
      mask = Where(later, low, nothing)  is_odd = Equal(column, odd)
      key_term = Where(is_odd, for_key, nothing)  value_term = Where(is_odd, for_value, nothing)
      keys = Add(k, key_term)  values = Add(v, value_term)  kt = Transpose<perm = [0, 1, 3, 2]>(keys)
      scores = MatMul(q, kt)  masked = Add(scores, mask)  weights = Softmax(masked))";
  const std::string each = heads(1, 1, 200, 8);
  for (const auto [low, for_key, for_value] : {std::array{"-inf", "0", "0"},
                                               {"-3.4e38", "0", "0"},
                                               {"-10000", "0", "0"},
                                               {"-10000", "1e9", "0"},
                                               {"-3", "0", "0"},
                                               {"-inf", "nan", "0"},
                                               {"-inf", "0", "inf"}}) {
    const auto number = [](const char* text) { return fmt::format("const float {{{}}}", text); };
    std::vector<std::string> operands{
        "const int64 {0}",   "const int64 {200}", "const int64 {1}", list({-1}), number(low), number("0"),
        "const int64 {150}", number(for_key),     number(for_value), each,       each,        each};
    check_against_reference({
        {nodes + " y = MatMul(weights, values)", operands, {}, attention_tolerance},
        {nodes + " lost = IsNaN(weights) safe = Where(lost, nothing, weights) y = MatMul(safe, values)",
         operands,
         {},
         attention_tolerance},
    });
  }
}

TEST_CASE("the Attention operator is fused with its cache, its repeated heads and its transposes") {
  const std::string past = heads(2, 2, 19, 16);
  check_against_reference({{R"(
      vt = Transpose<perm = [0, 2, 1, 3]>(v)
      keys = Concat<axis = 2>(past_keys, k)  values = Concat<axis = -2>(past_values, vt)
      k1 = Unsqueeze(keys, axis)  k2 = Expand(k1, copies)  k3 = Reshape(k2, merged)
      v1 = Unsqueeze(values, axis)  v2 = Expand(v1, copies)  v3 = Reshape(v2, merged)
      mixed = Attention(q, k3, v3, mask)  y = Transpose<perm = [0, 2, 1, 3]>(mixed)
      kept_keys = Neg(keys)  kept_values = Neg(values))",
                            {heads(2, 5, 2, 16), past, heads(2, 2, 5, 16), past, list({2}), list({1, 1, 3, 1, 1}),
                             list({2, 6, -1, 16}), heads(2, 6, 5, 16), "float[5, 24]"},
                            Steps{fused[0], "Neg", "Neg"},
                            attention_tolerance}});
}

TEST_CASE("attention reads a packed projection, and keys that were transposed in three axes, where they lie") {
  const std::string split = R"(
      q, k, v = Split<axis = -1, num_outputs = 3>(x)
      q1 = Reshape(q, shape)  k1 = Reshape(k, shape)  v1 = Reshape(v, shape)
      qt = Transpose<perm = [0, 2, 1, 3]>(q1)  kt = Transpose<perm = [0, 2, 1, 3]>(k1)
      vt = Transpose<perm = [0, 2, 1, 3]>(v1) )";
  const std::vector<std::string> operands{"float[2, 21, 72]", list({2, 21, 3, 8})};
  check_against_reference({
      {split + "y = Attention(qt, kt, vt)", operands, fused, attention_tolerance},
      {split + "qn = Neg(qt) y = Attention(qn, kt, vt)", operands, {}, attention_tolerance},
      {split + R"(k2 = Reshape(kt, merged)  k3 = Transpose<perm = [0, 2, 1]>(k2)  k4 = Reshape(k3, parted)
                  s = MatMul(qt, k4)  w = Softmax(s)  y = MatMul(w, vt))",
       {operands[0], operands[1], list({-1, 21, 8}), list({2, 3, 8, 21})},
       fused,
       attention_tolerance},
  });
}

TEST_CASE("what only resembles attention runs in parts") {
  const std::vector<std::string> operands{"float[2, 4, 4]", "float[2, 4, 4]", "float[2, 4, 4]"};
  check_against_reference({
      {"s = MatMul(q, k) w = Softmax<axis = 1>(s) y = MatMul(w, v)", operands, Steps{"MatMul", "Softmax", "MatMul"}},
      {"s = MatMul(q, k) w = Softmax(s) y = MatMul(v, w)", operands, Steps{"MatMul", "Softmax", "MatMul"}},
      {"s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v) z = Neg(w)", operands,
       Steps{"MatMul", "Softmax", "MatMul", "Neg"}},
      {"s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)", {"float[2, 4, 4]", "float[1, 4, 4]", "float[2, 4, 4]"}},
  });
}

TEST_CASE("a rotary embedding is fused if it swaps the two halves of each row") {
  const std::string nodes = R"(
      x = Transpose<perm = [0, 2, 1, 3]>(rows)  low = Slice(x, zero, cut, axis)  high = Slice(x, cut, end, axis)
      minus = Neg(high)  swapped = Concat<axis = -1>(minus, low)
      by_cosines = Mul(x, cosines)  by_sines = Mul(swapped, sines)  y = Add(by_cosines, by_sines))";
  const auto operands = [](int cut) {
    const std::string angles = heads(2, 1, 150, 22);
    return std::vector<std::string>{heads(2, 150, 3, 22), list({0}), list({cut}), list({3}),
                                    list({99}),           angles,    angles};
  };
  check_against_reference({
      {nodes, operands(11), Steps{"RotateHalves"}},
      {nodes, operands(10), Steps{"Transpose", "Slice", "Slice", "Neg", "Concat", "Mul", "Mul", "Add"}},
  });
}

TEST_CASE("the RotaryEmbedding operator is one step") {
  const Steps rotary{"RotaryEmbedding"};
  check_against_reference({
      {"y = RotaryEmbedding(x, c, s)", {heads(2, 3, 5, 40), "float[2, 5, 20]", "float[2, 5, 20]"}, rotary},
      {"y = RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 6, interleaved = 1>(x, c, s, ids)",
       {"float[2, 3, 20]", "float[9, 3]", "float[9, 3]", "int64[1, 3] {8, 0, 4}"},
       rotary},
      {"y = RotaryEmbedding(x, c, s, ids)",
       {"float16[2, 2, 1, 8]", "float16[9, 4]", "float16[9, 4]", "int64[2, 1] {8, 3}"},
       rotary,
       half_tolerance},
  });
  check_refusals(
      {{"g (float[1, 1, 1, 2] x, float[3, 1] c, int64[1, 1] i) => (float[] y) { y = RotaryEmbedding(x, c, c, i) }",
        {"float[1, 1, 1, 2] {1}", "float[3, 1] {1}", "int64[1, 1] {3}"},
        "position 3 is out of range for a cache of 3"}},
      config_for({"cpu-onednn"}));
}
