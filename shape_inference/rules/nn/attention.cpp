// Shape rules of the attention operators and of the rotary embedding that feeds them.
#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::rules {
namespace {

/// An operand that is [batch, count, length, size], or [batch, length, count * size] with the count in an attribute.
struct Heads {
  Dim batch;
  Dim count;
  Dim length;
  Dim size;
};

Heads heads_of(Rule& rule, std::string_view what, std::size_t input, std::string_view count_name) {
  const Shape& shape = rule.shape(input);
  const bool is_counted = rule.attributes().has(count_name) && rule.attributes().integer(count_name) != 0;
  if (shape.size() == 4) {
    if (is_counted) {
      rule.require_equal(fmt::format("{} and the heads of {}", count_name, what), rule.attributes().integer(count_name),
                         shape[1]);
    }
    return {shape[0], shape[1], shape[2], shape[3]};
  }
  if (shape.size() != 3) {
    invalid("{} must have rank 3 or 4, got {}", what, shape.size());
  }
  if (!is_counted) {
    invalid("{} has rank 3, which needs a positive {}", what, count_name);
  }
  const std::int64_t count = positive_attribute(rule, count_name);
  return {shape[0], count, shape[1],
          divide_exactly(rule, fmt::format("the last size of {}", what), shape[2], count_name, count)};
}

/// The query, the key and the value, which are the first three inputs.
struct Projections {
  explicit Projections(Rule& rule, std::string_view value_count_name = "kv_num_heads")
      : query(heads_of(rule, "query", 0, "q_num_heads")),
        key(heads_of(rule, "key", 1, "kv_num_heads")),
        value(heads_of(rule, "value", 2, value_count_name)) {
    rule.require_rank("key", 1, rule.rank(0));
    rule.require_rank("value", 2, rule.rank(0));
    rule.require_equal("the batch sizes of query and key", query.batch, key.batch);
    rule.require_equal("the batch sizes of query and value", query.batch, value.batch);
    rule.require_equal("the head sizes of query and key", query.size, key.size);
    rule.require_equal("the lengths of key and value", key.length, value.length);
    divide_exactly(rule, "the query's heads", query.count, "the key's heads", key.count);
  }

  Heads query;
  Heads key;
  Heads value;
};

void check_attention_settings(const Rule& rule) {
  const std::int64_t mode = rule.attributes().integer("qk_matmul_output_mode");
  if (mode < 0 || mode > 3) {
    invalid("qk_matmul_output_mode must be from 0 to 3, got {}", mode);
  }
  if (rule.attributes().has("softmax_precision")) {
    float_type_attribute(rule, "softmax_precision");
  }
  for (const char* side : {"left_window_size", "right_window_size"}) {
    if (rule.attributes().has(side) && rule.attributes().integer(side) < -1) {
      invalid("{} must be at least -1, got {}", side, rule.attributes().integer(side));
    }
  }
  if (rule.has_input(4) != rule.has_input(5)) {
    invalid("past_key and past_value must be given together");
  }
  if (rule.has_input(4) && rule.has_input(6)) {
    invalid("nonpad_kv_seqlen cannot be combined with past_key and past_value");
  }
}

/// The core sets spelled_out on attention that it raises, and kernels may rely on the form that such a node has.
void require_spelled_out_form(Rule& rule, const Dim& keys) {
  const Attributes& attributes = rule.attributes();
  if (attributes.integer("spelled_out") != 1 || !rule.has_input(3) || rule.dtype(3) != rule.dtype(0) ||
      rule.has_input(6) || attributes.flag("is_causal") || attributes.has("left_window_size") ||
      attributes.has("right_window_size")) {
    invalid("spelled_out must be 1, with an attn_mask of the query's type and no other masking");
  }
  rule.require_equal("the last size of attn_mask and the keys", rule.require_rank_at_least("attn_mask", 3, 2).back(),
                     keys);
}

void require_mask(Rule& rule, const Shape& mask, Shape scores) {
  if (!mask.empty()) {
    rule.require(either(at_most(mask.back(), scores.back()), equal(mask.back(), 1)),
                 "the last size of attn_mask must be at most the {} keys, got {}", {scores.back(), mask.back()});
    scores.back() = mask.back();
  }
  rule.require_broadcast_to("attn_mask", mask, scores);
}

/// A gate of LinearAttention is given exactly if the update rule uses it, and has one of two widths.
void require_gate(Rule& rule, std::string_view what, std::size_t input, bool is_used, const Heads& value,
                  const Dim& other_width) {
  if (rule.has_input(input) != is_used) {
    invalid("update_rule \"{}\" {} the input {}", rule.attributes().text("update_rule"),
            is_used ? "needs" : "has no use for", what);
  }
  if (is_used) {
    const Dim width = rule.require_rank(what, input, 3)[2];
    require_shape(rule, what, input, {value.batch, value.length, width});
    rule.require(either(equal(width, value.count), equal(width, other_width)),
                 fmt::format("the last size of {} must be {{}} or {{}}, got {{}}", what),
                 {value.count, other_width, width});
  }
}

}  // namespace

void attention(Rule& rule) {
  check_attention_settings(rule);
  const auto [query, key, value] = Projections(rule);
  rule.require_equal("the heads of key and value", key.count, value.count);
  rule.set_shape(0, rule.rank(0) == 4 ? Shape{query.batch, query.count, query.length, value.size}
                                      : Shape{query.batch, query.length, query.count * value.size});
  const Dim past = rule.has_input(4) ? rule.require_rank("past_key", 4, 4)[2] : 0;
  const Dim total = past + key.length;
  const Shape scores{query.batch, query.count, query.length, total};
  rule.set_shape(1, {key.batch, key.count, total, key.size});
  rule.set_shape(2, {key.batch, key.count, total, value.size});
  rule.set_shape(3, scores);
  rule.resolve("q_num_heads", query.count);
  rule.resolve("kv_num_heads", key.count);
  require_shape(rule, "past_key", 4, {key.batch, key.count, past, key.size});
  require_shape(rule, "past_value", 5, {key.batch, key.count, past, value.size});
  require_shape(rule, "nonpad_kv_seqlen", 6, {query.batch});
  if (rule.has_input(3)) {
    require_mask(rule, rule.shape(3), scores);
  }
  if (rule.attributes().has("spelled_out")) {
    require_spelled_out_form(rule, total);
  }
}

void linear_attention(Rule& rule) {
  for (const std::size_t output : {1, 2}) {
    rule.set_dtype(output, rule.dtype(rule.has_input(3) ? 3 : 0));
  }
  rule.require_rank("query", 0, 3);
  const bool groups_values = rule.attributes().has("v_num_heads") && rule.attributes().integer("v_num_heads") != 0;
  const auto [query, key, value] = Projections(rule, groups_values ? "v_num_heads" : "kv_num_heads");
  rule.require_equal("the lengths of query and key", query.length, key.length);
  if (groups_values) {
    rule.require_equal("with v_num_heads, the heads of query and key", query.count, key.count);
    divide_exactly(rule, "v_num_heads", value.count, "kv_num_heads", key.count);
  }
  const Shape state{key.batch, value.count, key.size, value.size};
  rule.set_shape(0, {query.batch, query.length, (groups_values ? value.count : query.count) * value.size});
  rule.set_shape(1, state);
  rule.set_shape(2, {key.batch, key.length, value.count, key.size, value.size});
  rule.resolve("v_num_heads", value.count);
  require_shape(rule, "past_state", 3, state);
  const std::string& update = rule.attributes().text("update_rule");
  require_gate(rule, "decay", 4, update.starts_with("gated"), value, value.count * key.size);
  require_gate(rule, "beta", 5, update.ends_with("delta"), value, 1);
}

void rotary_embedding(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  const Heads input = heads_of(rule, "input", 0, "num_heads");
  const Dim rotated = rule.attributes().integer("rotary_embedding_dim") == 0
                          ? input.size
                          : positive_attribute(rule, "rotary_embedding_dim");
  rule.require_at_most("rotary_embedding_dim", rotated, input.size);
  rule.require(equal(modulo(rotated, 2), 0), "the rotated size must be even, got {}", {rotated});
  rule.resolve("num_heads", input.count);
  rule.resolve("rotary_embedding_dim", rotated);

  const bool is_indexed = rule.has_input(3);
  Shape cache = rule.require_rank("cos_cache", 1, is_indexed ? 2 : 3);
  cache.back() = floor_divide(rotated, 2);
  require_shape(rule, "cos_cache", 1, cache);
  require_shape(rule, "sin_cache", 2, cache);
  const Shape positions = is_indexed ? rule.require_rank("position_ids", 3, 2) : Shape{cache[0], cache[1]};
  rule.require_broadcast_to(is_indexed ? "position_ids" : "cos_cache", positions, {input.batch, input.length});
}

}  // namespace tenon::rules
