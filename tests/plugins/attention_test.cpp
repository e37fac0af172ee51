// Attention as a vendor meets it: what the kit's matcher describes, and which nodes a kernel of revision 1 is offered.
#include "tenon/kit/attention.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tenon/kit/registry.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

kit::AttentionOptions attention_options;
std::string attention_description;

/// As in "q0:012 k1:021 v2:012 y:012 *0.5 +3", with each operand's input and order, and then the steps.
std::string describe_attention(const kit::AttentionMatch& match) {
  const kit::AttentionPattern& pattern = match.pattern;
  std::string text;
  for (const auto& [name, operand] : {std::pair{'q', pattern.query}, {'k', pattern.key}, {'v', pattern.value}}) {
    text += fmt::format("{}{}:{}", name, operand.input, fmt::join(operand.order, ""));
    text += operand.cache
                ? fmt::format("(past {}, present {}) ", operand.cache->past_input, operand.cache->present_output)
                : " ";
  }
  text += fmt::format("y:{} *{}", fmt::join(pattern.result_order, ""), pattern.scale);
  for (const kit::ScoreStep& step : pattern.steps) {
    switch (step.kind) {
      case kit::ScoreStep::Kind::scale: text += fmt::format(" *{}", step.number); break;
      case kit::ScoreStep::Kind::add: text += fmt::format(" +{}", step.mask_input); break;
      case kit::ScoreStep::Kind::fill_where: text += fmt::format(" {} if {}", step.number, step.mask_input); break;
      case kit::ScoreStep::Kind::fill_unless: text += fmt::format(" {} unless {}", step.number, step.mask_input); break;
    }
  }
  if (!pattern.repeats.empty()) {
    const bool is_plain = pattern.only_repeats_heads([&](std::size_t member) { return match.fusion.members[member]; });
    text += is_plain ? " repeats" : " expands";
  }
  return text + (pattern.zeroes_nan ? " guarded" : "");
}

struct AttentionVendor : kit::Backend {
  AttentionVendor(kit::Host /*host*/, kit::Settings /*settings*/) {
    add_pass("describe", [](const kit::Graph& graph) {
      graph.for_each_node([&](kit::Node node) {
        if (const auto match = kit::match_attention(graph, node, attention_options)) {
          attention_description = describe_attention(*match);
        }
      });
    });
  }
};

void fill_attention_vendor(kit::Registry& registry) {
  registry.backend<AttentionVendor>();
  for (const char* op : {"Attention", "LinearAttention"}) {
    registry.kernel(op, [](const kit::Call& /*call*/) { kit::failed("only its placement is tested"); });
  }
}

Program on_attention_vendor(const std::string& inputs, const std::string& nodes) {
  static const std::string vendor = relay(kit::plugin<fill_attention_vendor>("old", nullptr, nullptr));
  const std::string constants =
      "float zero = {0}, float half = {0.5}, float four = {4}, float low = {-99}, int64[1] axis = {2}, "
      "int64[5] copies = {1, 1, 2, 1, 1}, int64[4] merged = {1, 4, -1, 2}";
  return load("g (" + inputs + ") => (float[] y) <" + constants + "> {" + nodes + "}",
              config_for({vendor, "reference"}));
}

std::string matched(const std::string& inputs, const std::string& nodes, const kit::AttentionOptions& options = {}) {
  attention_options = options;
  attention_description = "none";
  on_attention_vendor(inputs, nodes);
  return attention_description;
}

TEST_CASE("the attention matcher takes transposes, scales and the guard, as far as the options allow") {
  const std::string inputs = "float[n, 3, 2, 4] x, float[n, 1, 1, 3] mask";
  const std::string nodes = R"(
      q = Neg(x)  k = Abs(x)
      qt = Transpose<perm = [0, 2, 1, 3]>(q)  kt = Transpose<perm = [0, 2, 3, 1]>(k)  vt = Transpose<perm = [0, 2, 1, 3]>(x)
      qs = Mul(half, qt)  s = MatMul(qs, kt)  d = Div(s, four)  m = Add(mask, d)  w = Softmax(m)
      lost = IsNaN(w)  safe = Where(lost, zero, w)  r = MatMul(safe, vt)  y = Transpose<perm = [0, 3, 1, 2]>(r))";
  CHECK(matched(inputs, nodes) == "q1:0213 k2:0213 v3:0213 y:0231 *0.125 +0 guarded");
  CHECK(matched(inputs, nodes, {.strided_features = false}) == "q1:0213 k2:0213 v3:0213 y:0123 *0.125 +0 guarded");
  CHECK(matched(inputs, nodes, {.transposes = false}) == "q1:0123 k2:0213 v3:0123 y:0123 *0.125 +0 guarded");
  CHECK(matched(inputs, nodes, {.most_masks = 0}) == "none");
}

TEST_CASE("the attention matcher lists the changes to the scores in their order") {
  const std::string inputs = "float[2, 3, 3] q, float[3, 3] k, float[3, 3] v, bool[3, 3] c";
  const std::string mixing = " w = Softmax(m) y = MatMul(w, v)";
  CHECK(matched(inputs, "s = MatMul(q, k) a = Where(c, s, low) b = Mul(a, half) m = Where(c, low, b)" + mixing) ==
        "q1:012 k2:10 v3:01 y:012 *1 -99 unless 0 *0.5 -99 if 0");
  // Either term could be the scores, but only the second with one mask.
  const std::string biased = "r = MatMul(q, v) b = Add(r, k) s = MatMul(q, k) m = Add(b, s)" + mixing;
  CHECK(matched(inputs, biased, {.most_masks = 1}) == "q1:012 k2:10 v3:01 y:012 *1 +0");
}

TEST_CASE("the attention matcher takes repeated heads and KV caches on request") {
  const std::string inputs = "float[1, 4, 1, 2] q, float[1, 2, n, 2] past, float[1, 2, 1, 2] k, float[1, 4, ?, 2] v";
  const std::string nodes = R"(
      keys = Concat<axis = 2>(past, k)  k1 = Unsqueeze(keys, axis)  k2 = Expand(k1, copies)  k3 = Reshape(k2, merged)
      kt = Transpose<perm = [0, 1, 3, 2]>(k3)  s = MatMul(q, kt)  w = Softmax(s)  y = MatMul(w, v))";
  CHECK(matched(inputs, nodes) == "q0:0123 k1:0123 v2:0123 y:0123 *1");
  CHECK(matched(inputs, nodes, {.repeated_heads = true, .kv_caches = true}) ==
        "q0:0123 k2:0123(past 1, present 1) v3:0123 y:0123 *1 repeats");
  CHECK(matched("float[1, 4, 1, 2] q, float[1, 4, 3, 2] k, float[1, 4, 6, 2] v",
                "k1 = Unsqueeze(k, axis) k2 = Expand(k1, copies) k3 = Reshape(k2, merged) "
                "kt = Transpose<perm = [0, 1, 3, 2]>(k3) s = MatMul(q, kt) w = Softmax(s) y = MatMul(w, v)",
                {.repeated_heads = true}) == "q0:0123 k1:0123 v2:0123 y:0123 *1 expands");
}

TEST_CASE("the attention matcher leaves what only resembles attention") {
  for (const char* nodes : {
           "s = MatMul(q, k) w = Softmax<axis = 0>(s) y = MatMul(w, k)",
           "s = MatMul(q, k) w = Softmax(s) y = MatMul(k, w)",
           "s = MatMul(q, k) w = Softmax(s) r = MatMul(w, k) y = Add(r, w)",
           "s = MatMul(q, k) w = Softmax(s) r = MatMul(w, k) y = Add(r, s)",
           "s = MatMul(q, k) t = Tanh(s) w = Softmax(t) y = MatMul(w, k)",
           "s = MatMul(q, k) t = Div(four, s) w = Softmax(t) y = MatMul(w, k)",
           "s = MatMul(q, k) w = Softmax(s) lost = IsNaN(w) safe = Where(lost, half, w) y = MatMul(safe, k)",
           "s = MatMul(q, row) w = Softmax(s) y = MatMul(w, k)",
       }) {
    CAPTURE(nodes);
    CHECK(matched("float[3, 3] q, float[3, 3] k, float[3] row", nodes) == "none");
  }
}

TEST_CASE("an attention kernel of revision 1 is offered just the nodes whose meaning it knows") {
  const std::string linear = R"(LinearAttention<q_num_heads = 1, kv_num_heads = 1, update_rule = "linear")";
  const std::vector<std::pair<std::string, const char*>> rows{
      {"y = Attention<is_causal = 1>(x, x, x)", "Attention@old"},
      {"y = Attention<left_window_size = -1>(x, x, x)", "Attention@old"},
      {"y = Attention<left_window_size = 1>(x, x, x)", "Attention@reference"},
      {"y = Attention(x, x, x, x)", "Attention@reference"},
      {R"(y = Attention(x, x, x, "", "", "", lengths))", "Attention@reference"},
      // Spelled-out attention gives NaN for a row that is masked throughout, as revision 1 does.
      {"k = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, k) m = Add(s, x) w = Softmax(m) y = MatMul(w, x)",
       "Attention@old"},
      {"y = " + linear + ">(t, t, t)", "LinearAttention@old"},
      {"y = " + linear + ", v_num_heads = 2>(t, t, t)", "LinearAttention@reference"},
      {"a, b, y = " + linear + ">(t, t, t)", "LinearAttention@reference"},
  };
  for (const auto& [nodes, steps] : rows) {
    CAPTURE(nodes);
    const Program program = on_attention_vendor("float[1, 1, 2, 2] x, float[1, 2, 2] t, int64[1] lengths", nodes);
    const std::vector<Value> inputs{tensor("float[1, 1, 2, 2] {0}"), tensor("float[1, 2, 2] {0}"),
                                    tensor("int64[1] {1}")};
    CHECK(steps_of(program, inputs, true) == steps);
  }
}

}  // namespace
}  // namespace tenon::testing
