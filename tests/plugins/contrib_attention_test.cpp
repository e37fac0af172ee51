// The rarer forms of the contrib attention operators. With queries of zero, each result is a weighted mean of values.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("ort-contrib: the bias, the sinks and the norms of GroupQueryAttention") {
  const std::string grouped = "y, pk = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1";
  const std::string prompt = R"(>(q, v, v, "", "", last, total, "", "", "")";
  const char* zeros = "float[1, 2, 1] {0}";
  const char* values = "float[1, 2, 1] {6, 18}";
  const char* keys = "float[1, 1, 2, 1] {6, 18}";
  const char* last = "int32[1] {1}";
  const char* total = "int32 {2}";
  // 1.0986123 is ln 3, and 0.6931472 is ln 2.
  check_runs({
      {grouped + prompt + ", bias)",
       {zeros, values, last, total, "float[1, 1, 2, 2] {0, 9, 0, 1.0986123}"},
       {"float[1, 2, 1] {6, 15}", keys}},
      {grouped + ", smooth_softmax = 1" + prompt + ")", {zeros, values, last, total}, {"float[1, 2, 1] {3, 8}", keys}},
      {grouped + prompt + R"(, "", sink))",
       {zeros, values, last, total, "float[1] {0.6931472}"},
       {"float[1, 2, 1] {2, 6}", keys}},
      {grouped + ", smooth_softmax = -1, kv_cache_bit_width = 0" + prompt + R"(, "", "", "", "", weight, weight))",
       {zeros, values, last, total, "float[1] {5}"},
       {"float[1, 2, 1] {6, 12}", "float[1, 1, 2, 1] {5, 5}"}},
  });
  check_refusals({{grouped + prompt + ", bias)", {zeros, values, last, total, "float[1, 1, 2, 1] {0}"}, "elements"},
                  {grouped + prompt + R"(, "", "", "", "", weight))",
                   {zeros, values, last, total, "float[1] {5}"},
                   "each come in pairs"}});
}

TEST_CASE("ort-contrib: a sliding cache drops positions in runs, and its bias counts from the first token") {
  const std::string sliding = R"(y, pk, pv = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1,
      local_window_size = 2, sliding_window_cache = 1>(q, v, v, past, past, last, total)";
  const char* zero = "float[1, 1, 1] {0}";
  const char* value = "float[1, 1, 1] {50}";
  const char* past = "float[1, 1, 3, 1] {10, 20, 30}";
  for (const Config& config : {config_for(), config_for({"cpu-onednn", "reference"})}) {
    // The cache is full after three tokens, and the fourth drops two.
    check_runs({{sliding + ")",
                 {zero, value, past, "int32[1] {3}", "int32 {4}"},
                 {"float[1, 1, 1] {40}", "float[1, 1, 3, 1] {30, 50, 50}", "float[1, 1, 3, 1] {30, 50, 50}"}},
                {sliding + R"(, "", "", "", bias))",
                 {zero, value, past, "int32[1] {4}", "int32 {5}", "float[1, 1, 1, 5] {9, 9, 9, 0, 0.6931472}"},
                 {"float[1, 1, 1] {40}", "float[1, 1, 3, 1] {10, 20, 50}", "float[1, 1, 3, 1] {10, 20, 50}"}}},
               config);
  }
  check_refusals(
      {{sliding + ")", {zero, value, "float[1, 1, 1, 1] {0}", "int32[1] {0}", "int32 {1}"}, "out of range"}});
}

TEST_CASE("ort-contrib: packed operands, scores, shared buffers and beams in MultiHeadAttention") {
  const std::string node = " = com.microsoft.MultiHeadAttention<num_heads = 1>";
  const std::string shared = "y, pk" + node + R"((q, v, v, "", "", "", past, past, filled)";
  const auto beams = [](const char* indirection) {
    return std::vector<const char*>{"float[2, 1, 1] {0}", "float[2, 1, 1] {3, 6}",
                                    "float[2, 1, 4, 1] {30, 300, 7, 7, 60, 600, 7, 7}", "int32[1] {2}", indirection};
  };
  const char* present = "float[2, 1, 4, 1] {30, 300, 3, 7, 60, 600, 6, 7}";
  std::vector<const char*> one_beam = beams("");
  one_beam.pop_back();
  check_runs({
      {"y" + node + R"((qkv, "", "", bias))",
       {"float[1, 2, 1, 3, 1] {-1, 5, 10, -1, 7, 30}", "float[3] {1, 2, 3}"},
       {"float[1, 2, 1] {23}"}},
      {"y" + node + "(q, kv)", {"float[1, 1, 1] {0}", "float[1, 2, 1, 2, 1] {5, 10, 7, 30}"}, {"float[1, 1, 1] {20}"}},
      {"y, pk, pv, qk" + node + R"((q, k, k, "", "", bias))",
       {"float[1, 1, 1] {2}", "float[1, 2, 1] {1, 3}", "float[1, 1, 1, 2] {4, 0}"},
       {"float[1, 1, 1] {2}", "float[1, 1, 2, 1] {1, 3}", "float[1, 1, 2, 1] {1, 3}", "float[1, 1, 1, 2] {6}"}},
      {shared + ")", one_beam, {"float[2, 1, 1] {111, 222}", present}},
      {shared + ", beams)", beams("int32[1, 2, 4] {1, 0, 9, 9, 0, 0, 9, 9}"), {"float[2, 1, 1] {121, 112}", present}},
  });
  check_refusals({{shared + ", beams)", beams("int32[1, 2, 4] {-1}"), "out of range"},
                  {"y" + node + "(q)", {"float[1, 1, 1] {0}"}, "packed into an earlier input of rank 5"}});
}

TEST_CASE("ort-contrib: the rotary embedding and the shared buffer of Attention, and QAttention") {
  check_runs({
      // The keys are (1, 0), and turn by one radian for each position.
      {R"(g (float[1, n, 1] x, float[1, 6] w) => (float[] y, float[] present) {
            y, present = com.microsoft.Attention<num_heads = 1, do_rotary = 1>(x, w)
          })",
       {"float[1, 2, 1] {1}", "float[1, 6] {0, 0, 1, 0, 3, 4}"},
       {"float[1, 2, 2] {3, 4, 3, 4}", "float[2, 1, 1, 2, 2] {1, 0, 0.5403023, 0.841471, 3, 4, 3, 4}"}},
      {R"(y, present = com.microsoft.Attention<num_heads = 1, past_present_share_buffer = 1>(
              x, w, "", "", past, "", filled))",
       {"float[1, 1, 1] {2}", "float[1, 3] {0, 1, 10}", "float[2, 1, 1, 3, 1] {1, 7, 7, 40, 7, 7}", "int32[1] {1}"},
       {"float[1, 1, 1] {30}", "float[2, 1, 1, 3, 1] {1, 2, 7, 40, 20, 7}"}},
      {"y = com.microsoft.QAttention<num_heads = 1>(x, w, bias, x_scale, w_scale, ends, x_zero, w_zero)",
       {"uint8[1, 3, 1] {12, 14, 99}", "int8[1, 3] {1, 5, 11}", "float[3] {0, 0, 1}", "float {0.5}",
        "float[3] {1, 1, 2}", "int32[1] {2}", "uint8 {10}", "int8[3] {1}"},
       {"float[1, 3, 1] {31}"}},
  });
}

}  // namespace
}  // namespace tenon::testing
