// Each form of attention appends to a carried KV cache in place. The expected values come from feeding it back by hand.
#include "tests/backends/cpu-onednn/dense/operands.hpp"
#include "tests/execute/step_counts.hpp"

using namespace tenon::testing;

namespace {

/// `nodes` make "y", "keys" and "values" from "x", which is [2, tokens, 32], and from caches of 2 heads of 16.
void check_carried_attention(const std::string& type, const std::string& nodes) {
  INFO(type, ": ", nodes);
  const std::string model = fmt::format(
      R"(g ({0}[2, n, 32] x, {0}[2, 2, p, 16] past_keys, {0}[2, 2, p, 16] past_values)
         => ({0}[] y, {0}[] keys, {0}[] values) <int64[4] split = {{2, -1, 2, 16}}, int64[2] ones = {{1, 1}}> {{ {1} }})",
      type, nodes);
  const tenon::DType dtype = type == "float" ? tenon::DType::float32 : tenon::DType::float16;
  const Tolerance tolerance{0, type == "float" ? 1e-5 : half_tolerance};
  const tenon::Program oracle = load(model, config_for());
  tenon::Context context = load(model, config_for({"cpu-onednn", "reference"}))
                               .make_context({{"keys", "past_keys"}, {"values", "past_values"}});
  tenon::Values by_hand{{"past_keys", random_tensor(dtype, {2, 2, 0, 16}, 1)},
                        {"past_values", random_tensor(dtype, {2, 2, 0, 16}, 2)}};
  constexpr int calls = 12;
  const StepCounts counts;
  for (int call = 0; call < calls; ++call) {
    CAPTURE(call);
    by_hand["x"] = random_tensor(dtype, {2, call == 0 ? 252 : call == 6 ? 10 : 1, 32}, call);
    const tenon::Values actual = context.run(call == 0 ? by_hand : tenon::Values{{"x", by_hand["x"]}});
    const tenon::Values expected = oracle.run(by_hand);
    REQUIRE(difference(actual.at("y"), expected.at("y"), tolerance) == "");
    by_hand["past_keys"] = expected.at("keys");
    by_hand["past_values"] = expected.at("values");
  }
  CHECK(difference(context.carried("past_keys"), by_hand["past_keys"]) == "");
  CHECK(difference(context.carried("past_values"), by_hand["past_values"]) == "");
  // The first append may have to find room.
  CHECK(counts.appends_in_place >= 2 * (calls - 2));
}

}  // namespace

TEST_CASE("attention appends to a carried cache in place") {
  const std::string heads = "rows = Reshape(x, split)  h = Transpose<perm = [0, 2, 1, 3]>(rows)  minus = Neg(h) ";
  const std::string concats =
      heads + "keys = Concat<axis = 2>(past_keys, h)  values = Concat<axis = 2>(past_values, minus) ";
  for (const std::string& nodes : {
           heads + R"(y, keys, values = Attention<is_causal = 1>(h, h, minus, "", past_keys, past_values))",
           concats + "y = Attention(h, keys, values)",
           concats +
               "kt = Transpose<perm = [0, 1, 3, 2]>(keys)  s = MatMul(h, kt)  w = Softmax(s)  y = MatMul(w, values)",
           std::string(R"(y, keys, values = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
                              x, x, x, "", "", "", past_keys, past_values))"),
           std::string(R"(before = Shape<start = 2, end = 3>(past_keys)  count = Shape<start = 1, end = 2>(x)
                          length = Add(before, count)  total = Cast<to = 6>(length)
                          ends = Sub(length, ones)  last = Cast<to = 6>(ends)  minus = Neg(x)
                          y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
                              x, x, minus, past_keys, past_values, last, total))"),
       }) {
    check_carried_attention("float", nodes);
    check_carried_attention("float16", nodes);
  }
}
