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
