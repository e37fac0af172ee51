// The attention operators and the rotary embedding. A query of zeros weighs the keys that it sees equally.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* zeros = "float[1, 1, 2, 1] {0}";
constexpr const char* values = "float[1, 1, 3, 1] {2, 4, 12}";

TEST_CASE("the masks of Attention") {
  const std::string masked = "y = Attention(q, v, v, mask)";
  check_runs({
      {"y = Attention(q, v, v)", {zeros, values}, {"float[1, 1, 2, 1] {6}"}},
      {"y = Attention<is_causal = 1>(q, v, v)", {zeros, values}, {"float[1, 1, 2, 1] {2, 3}"}},
      {masked, {zeros, values, "bool[2, 3] {1, 0, 1, 0, 0, 0}"}, {"float[1, 1, 2, 1] {7, nan}"}},
      {masked, {zeros, values, "float[2] {0, 1.0986123}"}, {"float[1, 1, 2, 1] {3.5}"}},
      {masked, {zeros, values, "float[2, 1] {5, -5}"}, {"float[1, 1, 2, 1] {6}"}},
      {R"(y = Attention(q, v, v, "", "", "", lengths))", {zeros, values, "int64[1] {2}"}, {"float[1, 1, 2, 1] {3}"}},
      {R"(y, pk, pv = Attention<is_causal = 1>(q, v, v, "", past, past))",
       {zeros, "float[1, 1, 2, 1] {4, 12}", "float[1, 1, 1, 1] {2}"},
       {"float[1, 1, 2, 1] {3, 6}", values, values}},
  });
}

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
      {"y = Attention(q, v, v)", {zeros, "float[1, 1, 0, 1] {}"}, {zeros}},
      {"y = ai.onnx.preview.FlexAttention(q, v, v)", {zeros, values}, {"float[1, 1, 2, 1] {6}"}},
  });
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
  });
  check_refusals({{heads + ">(q, k, v)", {queries, keys, inputs}, "\"gated_delta\" needs the input decay"}});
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
      {"y = Attention(q, v, v, mask)", {zeros, values, "bool[4] {1}"}, "at most the 3 keys, got 4"},
      {R"(y = Attention(q, v, v, "", v))", {zeros, values}, "past_key and past_value must be given together"},
  });
}

}  // namespace
}  // namespace tenon::testing
