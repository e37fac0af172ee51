// What attention must give on every backend. A query of zeros weighs the keys that it sees equally, so each expected
// value is the mean of some of the values 2, 4 and 12.
#pragma once

#include <fmt/format.h>

#include <string>

#include "tests/support/testing.hpp"

namespace tenon::testing {

inline void check_attention_masks(const Config& config) {
  const char* zeros = "float[1, 1, 2, 1] {0}";
  const char* values = "float[1, 1, 3, 1] {2, 4, 12}";
  const std::string masked = "y = Attention(q, v, v, mask)";
  const auto padded = [](const std::string& settings) {
    return "y = Attention" + settings + R"((q, v, v, "", "", "", lengths))";
  };
  check_runs(
      {
          {"y = Attention(q, v, v)", {zeros, values}, {"float[1, 1, 2, 1] {6}"}},
          {"y = Attention<is_causal = 1>(q, v, v)", {zeros, values}, {"float[1, 1, 2, 1] {2, 3}"}},
          {R"(y, pk, pv = Attention<is_causal = 1>(q, v, v, "", past, past))",
           {zeros, "float[1, 1, 2, 1] {4, 12}", "float[1, 1, 1, 1] {2}"},
           {"float[1, 1, 2, 1] {3, 6}", values, values}},

          // A query that sees no key gives zeros, whatever it holds. A finite mask hides nothing, but absorbs scores.
          {masked, {zeros, values, "bool[2, 3] {1, 0, 1, 0, 0, 0}"}, {"float[1, 1, 2, 1] {7, 0}"}},
          {masked, {"float[1, 1, 2, 1] {nan, 1}", values, "float[3] {-inf}"}, {zeros}},
          {masked, {"float[1, 1, 2, 1] {nan, 1}", values, "float[3] {-1e9}"}, {"float[1, 1, 2, 1] {nan, 6}"}},
          {"y = Attention<is_causal = 1>(q, v, v, mask)",
           {zeros, values, "bool[3] {0, 1, 1}"},
           {"float[1, 1, 2, 1] {0, 4}"}},

          // A short mask hides the keys past its end, but opset 23 broadcasts a single column.
          {masked, {zeros, values, "float[2] {0, 1.0986123}"}, {"float[1, 1, 2, 1] {3.5}"}},
          {masked, {zeros, values, "float[2, 1] {5, -inf}"}, {"float[1, 1, 2, 1] {2, 0}"}, 24},
          {masked, {zeros, values, "float[2, 1] {5, -inf}"}, {"float[1, 1, 2, 1] {6, 0}"}, 23},
          {masked, {zeros, values, "bool[2, 2] {1}"}, {"float[1, 1, 2, 1] {3}"}, 23},
          {masked, {zeros, values, "float {5}"}, {"float[1, 1, 2, 1] {6}"}},

          // With nonpad_kv_seqlen, the queries are the last of each sample's filled positions.
          {padded(""), {zeros, values, "int64[1] {2}"}, {"float[1, 1, 2, 1] {3}"}},
          {padded(""), {zeros, "float[1, 1, 3, 1] {nan}", "int64[1] {0}"}, {zeros}},
          {padded("<is_causal = 1>"),
           {"float[2, 1, 2, 1] {0}", "float[2, 1, 3, 1] {2, 4, 12, 2, 4, 12}", "int64[2] {3, 1}"},
           {"float[2, 1, 2, 1] {3, 6, 0, 2}"}},
          {padded("<is_causal = 1, left_window_size = 1>"),
           {zeros, values, "int64[1] {3}"},
           {"float[1, 1, 2, 1] {3, 8}"}},

          {"y = Attention<left_window_size = 0, right_window_size = 1>(q, v, v)",
           {zeros, values},
           {"float[1, 1, 2, 1] {3, 8}"}},
          {"y = Attention<is_causal = 1, right_window_size = 1>(q, v, v)",
           {zeros, values},
           {"float[1, 1, 2, 1] {2, 3}"}},
          {"y = Attention<left_window_size = 0>(q, v, v)",
           {"float[1, 1, 4, 1] {0}", values},
           {"float[1, 1, 4, 1] {6, 8, 12, 0}"}},
          {"y = Attention<left_window_size = -1, right_window_size = 9223372036854775807>(q, v, v)",
           {zeros, values},
           {"float[1, 1, 2, 1] {6}"}},
          {R"(y, pk, pv = Attention<left_window_size = 0, right_window_size = 0>(q, v, v, "", past, past))",
           {zeros, "float[1, 1, 2, 1] {4, 12}", "float[1, 1, 1, 1] {2}"},
           {"float[1, 1, 2, 1] {4, 12}", values, values}},
      },
      config);
  check_refusals({{padded(""), {zeros, values, "int64[1] {4}"}, "4 is out of range"},
                  {padded(""), {zeros, values, "int64[1] {-1}"}, "-1 is out of range"}},
                 config);
}

/// Whether it is fused or raised, spelled-out attention gives what its nodes give for a row that is masked throughout.
inline void check_spelled_out_attention(const Config& config) {
  const std::string nodes = "s = MatMul(q, k) m = Add(s, mask) w = Softmax(m) y = MatMul(w, v)";
  const auto model = [&](const std::string& type) {
    return fmt::format(
        "g ({0}[1, 1, 2, 1] q, {0}[1, 1, 1, 3] k, {0}[2, 3] mask, {0}[1, 1, 3, 1] v) => ({0}[] y) {{{1}}}", type,
        nodes);
  };
  check_runs(
      {
          {model("float"),
           {"float[1, 1, 2, 1] {1}", "float[1, 1, 1, 3] {1, 2, 3}", "float[2, 3] {-inf, -inf, -inf, -1e9, -1e9, -1e9}",
            "float[1, 1, 3, 1] {2, 4, 12}"},
           {"float[1, 1, 2, 1] {nan, 6}"}},
          {model("float16"),
           {"float16[1, 1, 2, 1] {1}", "float16[1, 1, 1, 3] {1, 2, 3}",
            "float16[2, 3] {-inf, -inf, -inf, -65504, -65504, -65504}", "float16[1, 1, 3, 1] {2, 4, 12}"},
           {"float16[1, 1, 2, 1] {nan, 6}"}},
          // Scaled after their matmul, these scores would overflow.
          {"g (float[1, 1, 1, 1] q, float[1, 1, 1, 2] k, float[1, 1, 2, 1] v) => (float[] y) <float tiny = {1e-30}> "
           "{ t = Mul(q, tiny) s = MatMul(t, k) w = Softmax(s) y = MatMul(w, v) }",
           {"float[1, 1, 1, 1] {1e20}", "float[1, 1, 1, 2] {1e20, 2e20}", "float[1, 1, 2, 1] {2, 4}"},
           {"float[1, 1, 1, 1] {4}"}},
      },
      config);
}

}  // namespace tenon::testing
