// Definitions and decompositions of the attention operators and the rotary embedding.
#include <cmath>
#include <limits>

#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

ValueId swap_heads_and_length(Builder& builder, ValueId value) {
  return builder.op("Transpose", {value}, {{"perm", Integers{0, 2, 1, 3}}});
}

/// [batch, length, heads * size] as [batch, length, heads, size].
ValueId split_last_axis(Builder& builder, ValueId value, std::int64_t head_count) {
  const ValueId heads = builder.integers({head_count});
  const ValueId size = builder.op("Div", {size_of(builder, value, 2), heads});
  return reshape_to(builder, value, {builder.op("Shape", {value}, {{"end", 2}}), heads, size});
}

/// An input as [batch, heads, length, size].
ValueId by_heads(Builder& builder, const Node& node, std::size_t input, const char* count_name) {
  const ValueId value = node.input(input);
  if (builder.rank(value) == 4) {
    return value;
  }
  return swap_heads_and_length(builder, split_last_axis(builder, value, node.attributes.integer(count_name)));
}

ValueId merge_heads(Builder& builder, ValueId value) {
  const ValueId width = builder.op("Mul", {size_of(builder, value, 1), size_of(builder, value, 3)});
  return reshape_to(builder, swap_heads_and_length(builder, value),
                    {size_of(builder, value, 0), size_of(builder, value, 2), width});
}

/// Repeats each head of a key or a value for the query heads that share it.
ValueId repeat_heads(Builder& builder, ValueId value, ValueId query) {
  if (builder.shape(value)[1] == builder.shape(query)[1]) {
    return value;
  }
  const ValueId heads = size_of(builder, query, 1);
  const ValueId sharing = builder.op("Div", {heads, size_of(builder, value, 1)});
  const ValueId shape = builder.op("Concat", {sharing, builder.integers({1, 1})}, {{"axis", 0}});
  const ValueId repeated = builder.op("Expand", {unsqueeze(builder, value, {2}), shape});
  return reshape_to(builder, repeated,
                    {size_of(builder, value, 0), heads, builder.op("Shape", {value}, {{"start", 2}})});
}

ValueId scaled_scores(Builder& builder, const Node& node, ValueId query, ValueId key) {
  const DType dtype = builder.dtype(query);
  const Dim size = builder.shape(query)[3];
  if (node.attributes.has("scale")) {
    query = builder.op("Mul", {query, builder.scalar(node.attributes.real("scale"), dtype)});
  } else if (size.is_constant()) {
    query = builder.op("Mul", {query, builder.scalar(1 / std::sqrt(static_cast<double>(size.constant())), dtype)});
  } else {
    query = builder.op("Div", {query, builder.op("Sqrt", {builder.cast(size_of(builder, query, 3), dtype)})});
  }
  const ValueId keys = repeat_heads(builder, key, query);
  return builder.op("MatMul", {query, builder.op("Transpose", {keys}, {{"perm", Integers{0, 1, 3, 2}}})});
}

/// 0, 1, 2 and so on, for each place along an axis of the value.
ValueId positions_along(Builder& builder, ValueId value, std::int64_t axis) {
  const ValueId count = builder.op("Squeeze", {size_of(builder, value, axis), builder.integers({0})});
  return builder.op("Range", {builder.scalar(0, DType::int64), count, builder.scalar(1, DType::int64)});
}

ValueId as_bias(Builder& builder, ValueId mask, DType dtype) {
  if (builder.dtype(mask) != DType::boolean) {
    return builder.cast(mask, dtype);
  }
  return builder.op("Where", {mask, builder.scalar(0, dtype), builder.scalar(masked, dtype)});
}

/// Makes the bias's last axis as long as that of the scores: a single column repeats, and missing ones are masked.
ValueId cover_keys(Builder& builder, ValueId bias, ValueId scores) {
  const Shape shape = builder.shape(bias);
  if (shape.empty() || shape.back() == 1 || shape.back() == builder.shape(scores)[3]) {
    return bias;
  }
  const ValueId given = size_of(builder, bias, std::ssize(shape) - 1);
  const ValueId padded = builder.op(
      "Pad", {bias, builder.integers({0, 1}), builder.scalar(masked, builder.dtype(bias)), builder.integers({-1})});
  const ValueId zero = builder.integers({0});
  const ValueId last = builder.op("Where", {builder.op("Equal", {given, builder.integers({1})}), zero, given});
  return builder.op("Gather", {padded, builder.op("Min", {positions_along(builder, scores, 3), last})}, {{"axis", -1}});
}

ValueId apply_masks(Builder& builder, const Node& node, ValueId scores) {
  const DType dtype = builder.dtype(scores);
  if (node.input(3) != no_value) {
    scores = builder.op("Add", {scores, cover_keys(builder, as_bias(builder, node.input(3), dtype), scores)});
  }
  if (node.attributes.flag("is_causal")) {
    ValueId newest = positions_along(builder, scores, 2);
    if (node.input(4) != no_value) {
      newest = builder.op("Add", {newest, size_of(builder, node.input(4), 2)});
    }
    const ValueId is_seen =
        builder.op("LessOrEqual", {positions_along(builder, scores, 3), unsqueeze(builder, newest, {1})});
    scores = builder.op("Add", {scores, as_bias(builder, is_seen, dtype)});
  }
  if (node.input(6) != no_value) {
    const ValueId is_seen =
        builder.op("Less", {positions_along(builder, scores, 3), unsqueeze(builder, node.input(6), {1, 2, 3})});
    scores = builder.op("Add", {scores, as_bias(builder, is_seen, dtype)});
  }
  return scores;
}

ValueId weigh_values(Builder& builder, ValueId weights, ValueId value) {
  return builder.op("MatMul", {weights, repeat_heads(builder, builder.cast(value, builder.dtype(weights)), weights)});
}

std::vector<ValueId> decompose_attention(Builder& builder, const Node& node) {
  const DType dtype = builder.dtype(node.input(0));
  const ValueId query = by_heads(builder, node, 0, "q_num_heads");
  ValueId key = by_heads(builder, node, 1, "kv_num_heads");
  ValueId value = by_heads(builder, node, 2, "kv_num_heads");
  if (node.input(4) != no_value) {
    key = builder.op("Concat", {node.input(4), key}, {{"axis", 2}});
    value = builder.op("Concat", {node.input(5), value}, {{"axis", 2}});
  }
  const ValueId products = scaled_scores(builder, node, widen(builder, query), widen(builder, key));
  ValueId capped = products;
  if (node.attributes.real("softcap") > 0) {
    const ValueId cap = builder.scalar(node.attributes.real("softcap"), builder.dtype(products));
    capped = builder.op("Mul", {builder.op("Tanh", {builder.op("Div", {products, cap})}), cap});
  }
  const ValueId biased = apply_masks(builder, node, capped);
  const ValueId weights = builder.op("Softmax", {biased});
  const ValueId result = builder.cast(weigh_values(builder, weights, value), dtype);

  std::vector<ValueId> outputs{builder.rank(node.input(0)) == 3 ? merge_heads(builder, result) : result, key, value};
  outputs.resize(node.outputs.size(), no_value);
  if (node.output(3) != no_value) {
    const std::vector<ValueId> stages{products, capped, biased, weights};
    outputs[3] = builder.cast(stages[node.attributes.integer("qk_matmul_output_mode")], dtype);
  }
  return outputs;
}

/// The rotated part is viewed with an axis of size 2 that holds the two members of each pair.
std::vector<ValueId> decompose_rotary_embedding(Builder& builder, const Node& node) {
  const bool is_packed = builder.rank(node.input(0)) == 3;
  const ValueId input =
      is_packed ? split_last_axis(builder, node.input(0), node.attributes.integer("num_heads")) : node.input(0);
  const bool is_interleaved = node.attributes.flag("interleaved");
  const std::int64_t pair_axis = is_interleaved ? 4 : 3;
  const auto factors = [&](ValueId cache) {
    const ValueId rows = node.input(3) != no_value ? builder.op("Gather", {cache, node.input(3)}) : cache;
    return unsqueeze(builder, rows, {is_packed ? 2 : 1, pair_axis});
  };
  const ValueId cosines = factors(node.input(1));
  const ValueId sines = factors(node.input(2));

  const std::int64_t partial = node.attributes.integer("rotary_embedding_dim");
  const ValueId zero = builder.integers({0});
  const ValueId one = builder.integers({1});
  const ValueId two = builder.integers({2});
  const ValueId turning = partial != 0 ? slice(builder, input, 3, zero, builder.integers({partial})) : input;
  const ValueId half = builder.op("Div", {size_of(builder, turning, 3), two});
  const ValueId pairs = reshape_to(
      builder, turning,
      {builder.op("Shape", {input}, {{"end", 3}}), is_interleaved ? half : two, is_interleaved ? two : half});
  const ValueId first = slice(builder, pairs, pair_axis, zero, one);
  const ValueId second = slice(builder, pairs, pair_axis, one, two);
  const ValueId real = builder.op("Sub", {builder.op("Mul", {first, cosines}), builder.op("Mul", {second, sines})});
  const ValueId imaginary =
      builder.op("Add", {builder.op("Mul", {first, sines}), builder.op("Mul", {second, cosines})});
  ValueId result = reshape_to(builder, builder.op("Concat", {real, imaginary}, {{"axis", pair_axis}}),
                              {builder.op("Shape", {turning})});
  if (partial != 0) {
    const ValueId rest = slice(builder, input, 3, builder.integers({partial}), size_of(builder, input, 3));
    result = builder.op("Concat", {result, rest}, {{"axis", 3}});
  }
  return {is_packed ? reshape_to(builder, result, {builder.op("Shape", {node.input(0)})}) : result};
}

std::vector<ValueId> lower_flex_attention(Builder& builder, const Node& node) {
  for (const char* modifier : {"score_mod", "prob_mod"}) {
    if (node.attributes.has(modifier)) {
      unsupported("FlexAttention is not supported with a {} graph", modifier);
    }
  }
  return {builder.op("Attention", node.inputs, node.attributes)};
}

}  // namespace

void define_attention(OpRegistry& registry) {
  registry
      .define("Attention",
              "query: T, key: T, value: V, attn_mask?: number|bool, past_key?: T, past_value?: V, "
              "nonpad_kv_seqlen?: int64 -> output: T, present_key?: T, present_value?: V, scores?: T "
              "where T: float, V: float",
              23)
      .optional("q_num_heads", TENON_ATTRIBUTE_INT)
      .optional("kv_num_heads", TENON_ATTRIBUTE_INT)
      .optional("scale", TENON_ATTRIBUTE_FLOAT)
      .optional("softmax_precision", TENON_ATTRIBUTE_INT)
      .attribute("is_causal", 0)
      .attribute("softcap", 0.0F)
      .attribute("qk_matmul_output_mode", 0)
      .form(
          "q_num_heads and kv_num_heads are always there. A mask whose last size is 1 broadcasts; a longer one masks "
          "the keys past its end. A query that sees no key gives NaN.")
      .rule(rules::attention)
      .decomposition(decompose_attention);
  registry.define_in("ai.onnx.preview", "FlexAttention", "query: T, key: T, value: T -> output: T where T: float")
      .optional("scale", TENON_ATTRIBUTE_FLOAT)
      .optional("softmax_precision", TENON_ATTRIBUTE_INT)
      .optional("score_mod", TENON_ATTRIBUTE_GRAPH)
      .optional("prob_mod", TENON_ATTRIBUTE_GRAPH)
      .lowered(lower_flex_attention);
  registry
      .define("LinearAttention",
              "query: T, key: T, value: T, past_state?: S, decay?: T, beta?: T -> output: T, present_state?: S "
              "where T: float, S: float",
              27)
      .required("q_num_heads", TENON_ATTRIBUTE_INT)
      .required("kv_num_heads", TENON_ATTRIBUTE_INT)
      .choice("update_rule", {"gated_delta", "linear", "gated", "delta"})
      .attribute("scale", 0.0F)
      .attribute("chunk_size", 64)
      .form("decay and beta are given exactly if update_rule uses them.")
      .rule(rules::linear_attention);
  registry
      .define("RotaryEmbedding",
              "input: T, cos_cache: T, sin_cache: T, position_ids?: int64 -> output: T where T: float", 23)
      .optional("num_heads", TENON_ATTRIBUTE_INT)
      .attribute("rotary_embedding_dim", 0)
      .attribute("interleaved", 0)
      .form(
          "num_heads is always there, and rotary_embedding_dim is the size that is rotated, never 0 for all of it. "
          "The positions broadcast to [batch, length].")
      .rule(rules::rotary_embedding)
      .decomposition(decompose_rotary_embedding);
}

}  // namespace tenon::nn
