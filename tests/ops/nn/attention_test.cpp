// The attention operators and the rotary embedding. A query of zeros weighs the keys that it sees equally.
#include "tests/ops/nn/attention_rows.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* zero_queries = "float[1, 1, 2, 1] {0}";
constexpr const char* three_values = "float[1, 1, 3, 1] {2, 4, 12}";

TEST_CASE("the masks of Attention") { check_attention_masks(config_for()); }

TEST_CASE("raised attention keeps the meaning of its nodes") { check_spelled_out_attention(config_for()); }

TEST_CASE("the heads and scores of Attention") {
  const std::vector<const char*> single{"float[1, 1, 1, 4] {1}", "float[1, 1, 1, 4] {2}"};
  check_runs({
      {"y = Attention<q_num_heads = 4, kv_num_heads = 2>(q, v, v)",
       {"float[1, 1, 4] {0}", "float[1, 2, 2] {1, 10, 3, 30}"},
       {"float[1, 1, 4] {2, 2, 20, 20}"}},
      {R"(y, "", "", s = Attention(q, k, k))", single, {single[1], "float[1, 1, 1, 1] {4}"}},
      {R"(y, "", "", s = Attention<scale = 0.25, softcap = 2.0, qk_matmul_output_mode = 1>(q, k, k))",
       single,
       {single[1], "float[1, 1, 1, 1] {1.5231884}"}},
      {"y = Attention(q, v, v)", {zero_queries, "float[1, 1, 0, 1] {}"}, {zero_queries}},
      {R"(y, "", "", s = Attention<qk_matmul_output_mode = 3>(q, v, v, mask))",
       {zero_queries, three_values, "bool[2, 3] {1, 0, 1, 0, 0, 0}"},
       {"float[1, 1, 2, 1] {7, 0}", "float[1, 1, 2, 3] {0.5, 0, 0.5, 0, 0, 0}"}},
  });
}

TEST_CASE("FlexAttention runs its modifiers, which may read outer values") {
  const std::string start =
      "g (float[1, 1, n, 1] q, float[1, 1, 3, 1] v, float[3] bias) => (float[] y) { "
      "y = ai.onnx.preview.FlexAttention<";
  const std::string biased = "score_mod = add (float[] s) => (float[] t) { t = Add(s, bias) }";
  const std::string doubled = "prob_mod = twice (float[] p) => (float[] r) <float two = {2}> { r = Mul(p, two) }";
  const std::vector<const char*> inputs{zero_queries, three_values, "float[3] {0, -inf, 0}"};
  check_runs({
      {"y = ai.onnx.preview.FlexAttention(q, v, v)", {zero_queries, three_values}, {"float[1, 1, 2, 1] {6}"}},
      {start + biased + ">(q, v, v) }", inputs, {"float[1, 1, 2, 1] {7}"}},
      {start + biased + ", " + doubled + ">(q, v, v) }", inputs, {"float[1, 1, 2, 1] {14}"}},
  });
  check_refusals({{start + "score_mod = two (float[] a, float[] b) => (float[] c) { c = Add(a, b) }>(q, v, v) }",
                   inputs, "score_mod must have one input and one output"}});
}

TEST_CASE("LinearAttention") {
  const std::string heads = "y, s = LinearAttention<q_num_heads = 1, kv_num_heads = 1";
  const char* queries = "float[1, 2, 1] {1, 10}";
  const char* keys = "float[1, 2, 1] {1, 2}";
  const char* inputs = "float[1, 2, 1] {4, 8}";
  check_runs({
      {heads + R"(, update_rule = "linear">(q, k, v))",
       {queries, keys, inputs},
       {"float[1, 2, 1] {4, 200}", "float[1, 1, 1, 1] {20}"}},
      // The state halves to 1 and becomes 1 + 0.5 * (4 - 1); it halves again and becomes 1.25 + 2 * 0.5 * (8 - 2.5).
      {heads + ">(q, k, v, past, decay, beta)",
       {queries, keys, inputs, "float[1, 1, 1, 1] {2}", "float[1, 2, 1] {-0.6931472}", "float[1, 2, 1] {0.5}"},
       {"float[1, 2, 1] {2.5, 67.5}", "float[1, 1, 1, 1] {6.75}"}},
      // Two heads of values share the keys. Their states are 1 * {4, 1}, and then that plus 2 * {8, 3}.
      {R"(y, s, all = LinearAttention<q_num_heads = 1, kv_num_heads = 1, v_num_heads = 2, update_rule = "linear">(q, k, v))",
       {queries, keys, "float[1, 2, 2] {4, 1, 8, 3}"},
       {"float[1, 2, 2] {4, 1, 200, 70}", "float[1, 2, 1, 1] {20, 7}", "float[1, 2, 2, 1, 1] {4, 1, 20, 7}"}},
  });
  check_refusals({
      {heads + ">(q, k, v)", {queries, keys, inputs}, "\"gated_delta\" needs the input decay"},
      {heads + ", v_num_heads = -1>(q, k, v)", {queries, keys, inputs}, "v_num_heads must be"},
  });
}

TEST_CASE("RotaryEmbedding by a quarter turn") {
  const std::vector<const char*> inputs{"float[1, 1, 1, 4] {1, 2, 3, 4}", "float[2, 2] {1, 1, 0, 0}",
                                        "float[2, 2] {0, 0, 1, 1}", "int64[1, 1] {1}"};
  check_runs({
      {"y = RotaryEmbedding(x, c, s, i)", inputs, {"float[1, 1, 1, 4] {-3, -4, 1, 2}"}},
      {"y = RotaryEmbedding<interleaved = 1>(x, c, s, i)", inputs, {"float[1, 1, 1, 4] {-2, 1, -4, 3}"}},
      {"y = RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 2>(x, c, s)",
       {"float[1, 1, 6] {1, 2, 3, 4, 5, 6}", "float[1, 1, 1] {0}", "float[1, 1, 1] {1}"},
       {"float[1, 1, 6] {-2, 1, 3, -5, 4, 6}"}},
  });
  check_refusals(
      {{"y = RotaryEmbedding(x, c, c, i)", {inputs[0], inputs[1], "int64[1, 1] {2}"}, "position 2 is out of range"}});
}

TEST_CASE("faulty attention is refused with the cause") {
  check_refusals({
      {"y = Attention(q, q, q)", {"float[1, 2, 4] {0}"}, "query has rank 3, which needs a positive q_num_heads"},
      {"y = Attention(q, k, k)", {"float[1, 3, 1, 1] {0}", "float[1, 2, 1, 1] {0}"}, "the key's heads, got 3 and 2"},
      {"y = Attention(q, v, v, mask)", {zero_queries, three_values, "bool[4] {1}"}, "at most the 3 keys, got 4"},
      {"y = Attention<left_window_size = -2>(q, v, v)",
       {zero_queries, three_values},
       "left_window_size must be at least -1, got -2"},
      {"y = Attention<spelled_out = 1>(q, v, v, mask)",
       {zero_queries, three_values, "bool[2, 3] {1}"},
       "an attn_mask of the query's type"},
      {R"(y = Attention(q, v, v, "", v))",
       {zero_queries, three_values},
       "past_key and past_value must be given together"},
  });
}

}  // namespace
}  // namespace tenon::testing
