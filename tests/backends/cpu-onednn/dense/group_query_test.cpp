// The kernel of GroupQueryAttention, against the operator's decomposition on the reference backend.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

namespace {

/// A node with 6 query heads and 2 heads of keys, of 16 features each.
struct GroupedCase {
  int batch;
  int tokens;
  int past;  ///< The length of past_key.
  int total;
  std::string last_positions;  ///< seqlens_k.
  std::string type = "float";

  /// `inputs` and `operands` are those after total_sequence_length.
  Comparison with(const std::string& settings, const std::string& inputs = "",
                  std::vector<std::string> operands = {}) const {
    const std::string cache = fmt::format("{}[{}, 2, {}, 16]", type, batch, past);
    operands.insert(operands.begin(),
                    {fmt::format("{}[{}, {}, 160]", type, batch, tokens), cache, cache,
                     fmt::format("int32[{}] {{{}}}", batch, last_positions), fmt::format("const int32 {{{}}}", total)});
    return {fmt::format(R"(y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 6, kv_num_heads = 2{}>(
                               packed, "", "", past_keys, past_values, last, total{}))",
                        settings, inputs),
            std::move(operands), Steps{"GroupQueryAttention"}, type == "float" ? 5e-6 : half_tolerance};
  }
};

}  // namespace

TEST_CASE("GroupQueryAttention is one kernel for prompts, steps, ragged batches and shared buffers") {
  for (const GroupedCase& sizes : std::vector<GroupedCase>{{1, 70, 0, 70, "69"},
                                                           {1, 1, 299, 300, "299"},
                                                           {1, 13, 110, 123, "122"},
                                                           {2, 9, 0, 9, "8, 3"},
                                                           {2, 1, 20, 21, "4, 20"},
                                                           {2, 2, 40, 21, "20, 7"},
                                                           {1, 1, 140, 141, "140", "float16"},
                                                           {1, 12, 30, 17, "16", "float16"}}) {
    const std::string table = sizes.type + "[300, 8]";
    const std::string narrow_table = sizes.type + "[300, 3]";
    const std::string bias = fmt::format("{}[1, 6, {}, {}]", sizes.type, sizes.tokens, sizes.total);
    check_against_reference({
        sizes.with(", do_rotary = 1", ", c, s", {table, table}),
        sizes.with(", do_rotary = 1, rotary_interleaved = 1, local_window_size = 6, softcap = 0.8",
                   R"(, c, s, "", bias, sinks)", {narrow_table, narrow_table, bias, sizes.type + "[6]"}),
    });
  }
}

TEST_CASE("GroupQueryAttention's kernel takes the other options") {
  const std::string table = "float[30, 8]";
  const std::string given = "int64[2, 3] {7, 2, 29, 0, 1, 5}";
  const GroupedCase chunk{2, 3, 5, 8, "7, 7"};
  check_against_reference({
      chunk.with(", smooth_softmax = 1, causal = 0, scale = 0.4"),
      chunk.with(", do_rotary = 1", ", c, s, ids", {table, table, given}),
      GroupedCase{2, 3, 0, 3, "2, 2"}.with(", do_rotary = 1", ", c, s, ids", {table, table, given}),
      chunk.with(", do_rotary = 1, k_norm_epsilon = 0.5", R"(, c, s, "", "", "", "", "", for_queries, for_keys)",
                 {table, table, "float[16]", "float[16]"}),
      GroupedCase{2, 3, 12, 12, "7, 4"}.with("", R"(, "", "", "", "", "", "", "", "", "", valid)", {"int32[2] {3, 1}"}),
      {R"(y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
              q, k, v, "", "", last, total))",
       {"float[2, 5, 14]", "float[2, 5, 7]", "float[2, 5, 7]", "int32[2] {4, 1}", "int32 {5}"},
       // A total that is fed first becomes a size.
       Steps{"Cast", "Concat", "GroupQueryAttention"}},
      {R"(y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
              q, none, none, past_keys, past_values, last, total))",
       {"float[1, 2, 16]", "float[1, 0, 8]", "float[1, 1, 6, 8]", "float[1, 1, 6, 8]", "int32[1] {5}",
        "const int32 {6}"},
       Steps{"GroupQueryAttention"}},
  });
}

TEST_CASE("GroupQueryAttention's kernel refuses lengths and positions that lie outside its caches") {
  const std::string nodes = R"(
      g (float[1, 1, 2] x, float[1, 1, 3, 2] past, int32[1] last, int32 total, float[3, 1] table) => (float[] y) {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>(
            x, x, x, past, past, last, total, table, table)
      })";
  const auto inputs = [](const char* last, const char* total) {
    return std::vector<const char*>{"float[1, 1, 2] {1}", "float[1, 1, 3, 2] {1}", last, total, "float[3, 1] {1}"};
  };
  check_refusals({{nodes, inputs("int32[1] {4}", "int32 {4}"), "seqlens_k 4 is out of range"},
                  {nodes, inputs("int32[1] {-2}", "int32 {4}"), "seqlens_k -2 is out of range"},
                  {nodes, inputs("int32[1] {5}", "int32 {6}"), "5 tokens came before these, but past_key holds 3"},
                  {nodes, inputs("int32[1] {3}", "int32 {4}"), "position 3 is out of range for a cache of 3"}},
                 config_for({"cpu-onednn", "reference"}));
}
