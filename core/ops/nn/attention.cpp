// Definitions and decompositions of the attention operators and the rotary embedding.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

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
    query = builder.op("Mul", {query, builder.scalar(node.attributes.number("scale"), dtype)});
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

/// The mask as a term to add to the scores. The keys past the end of a short mask are hidden.
ValueId mask_bias(Builder& builder, ValueId mask, ValueId scores) {
  const ValueId bias = as_bias(builder, mask, builder.dtype(scores));
  const Shape shape = builder.shape(bias);
  if (shape.empty()) {
    return unsqueeze(builder, bias, {0});
  }
  if (shape.back() == builder.shape(scores)[3]) {
    return bias;
  }
  const ValueId padded = builder.op(
      "Pad", {bias, builder.integers({0, 1}), builder.scalar(masked, builder.dtype(bias)), builder.integers({-1})});
  const ValueId width = size_of(builder, bias, std::ssize(shape) - 1);
  return builder.op("Gather", {padded, builder.op("Min", {positions_along(builder, scores, 3), width})},
                    {{"axis", -1}});
}

/// One side of the sliding window, or -1 if it is unbounded.
std::int64_t window_size(const Node& node, const char* side) {
  return node.attributes.has(side) ? node.attributes.integer(side) : -1;
}

bool has_window(const Node& node) {
  return window_size(node, "left_window_size") >= 0 || window_size(node, "right_window_size") >= 0;
}

/// Whether the mask, the window or the padding could hide every key from a query. A causal mask alone cannot.
bool may_hide_all_keys(const Node& node) {
  return !node.attributes.has("spelled_out") &&
         (node.input(3) != no_value || node.input(6) != no_value || has_window(node));
}

/// Each query's position among the keys, as a column.
ValueId query_positions(Builder& builder, const Node& node, ValueId scores) {
  const ValueId steps = unsqueeze(builder, positions_along(builder, scores, 2), {1});
  if (node.input(6) != no_value) {
    const ValueId first = builder.op("Sub", {node.input(6), size_of(builder, scores, 2)});
    return builder.op("Add", {steps, unsqueeze(builder, first, {1, 2, 3})});
  }
  return node.input(4) != no_value ? builder.op("Add", {steps, size_of(builder, node.input(4), 2)}) : steps;
}

/// The sum of the mask, the causal mask, the window and the padding; no_value if there are none.
ValueId attention_bias(Builder& builder, const Node& node, ValueId scores) {
  ValueId bias = node.input(3) != no_value ? mask_bias(builder, node.input(3), scores) : no_value;
  const auto hide_unless = [&](const char* comparison, ValueId left, ValueId right) {
    const ValueId term = as_bias(builder, builder.op(comparison, {left, right}), builder.dtype(scores));
    bias = bias != no_value ? builder.op("Add", {bias, term}) : term;
  };
  if (node.attributes.flag("is_causal") || has_window(node)) {
    const ValueId ahead =
        builder.op("Sub", {positions_along(builder, scores, 3), query_positions(builder, node, scores)});
    if (const std::int64_t left = window_size(node, "left_window_size"); left >= 0) {
      hide_unless("LessOrEqual", builder.integers({-left}), ahead);
    }
    if (const std::int64_t right = node.attributes.flag("is_causal") ? 0 : window_size(node, "right_window_size");
        right >= 0) {
      hide_unless("LessOrEqual", ahead, builder.integers({right}));
    }
  }
  if (node.input(6) != no_value) {
    hide_unless("Less", positions_along(builder, scores, 3), unsqueeze(builder, node.input(6), {1, 2, 3}));
  }
  return bias;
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
  const ValueId scores = scaled_scores(builder, node, widen(builder, query), widen(builder, key));
  ValueId capped = scores;
  if (node.attributes.number("softcap") > 0) {
    const ValueId cap = builder.scalar(node.attributes.number("softcap"), builder.dtype(scores));
    capped = builder.op("Mul", {builder.op("Tanh", {builder.op("Div", {scores, cap})}), cap});
  }
  const ValueId bias = attention_bias(builder, node, capped);
  const ValueId zero = builder.scalar(0, builder.dtype(capped));
  ValueId is_empty = no_value;
  if (may_hide_all_keys(node)) {
    const ValueId highest = builder.op("ReduceMax", {bias, builder.integers({-1})});
    is_empty = builder.op("Equal", {highest, builder.scalar(masked, builder.dtype(bias))});
  }
  const auto zero_empty_rows = [&](ValueId rows) {
    return is_empty != no_value ? builder.op("Where", {is_empty, zero, rows}) : rows;
  };
  // An empty row loses its bias first, since the NaN of its softmax would come back through the gradients.
  ValueId biased = bias != no_value ? builder.op("Add", {capped, zero_empty_rows(bias)}) : capped;
  if (node.attributes.has("spelled_out")) {
    biased = widen(builder, builder.cast(biased, dtype));
  }
  const ValueId weights = builder.op("Softmax", {biased});
  const ValueId result = builder.cast(zero_empty_rows(weigh_values(builder, weights, value)), dtype);

  std::vector<ValueId> outputs{builder.rank(node.input(0)) == 3 ? merge_heads(builder, result) : result, key, value};
  outputs.resize(node.outputs.size(), no_value);
  if (node.output(3) != no_value) {
    switch (node.attributes.integer("qk_matmul_output_mode")) {
      case 0: outputs[3] = scores; break;
      case 1: outputs[3] = capped; break;
      case 2: outputs[3] = is_empty != no_value ? builder.op("Add", {capped, bias}) : biased; break;
      default: outputs[3] = zero_empty_rows(weights);
    }
    outputs[3] = builder.cast(outputs[3], dtype);
  }
  return outputs;
}

/// Opset 23 broadcasts a mask whose last size is 1, where later ones pad it.
void broadcast_single_column(Builder& builder, Node& node) {
  if (node.input(3) == no_value) {
    return;
  }
  const Attributes length{{"start", -2}, {"end", -1}};
  ValueId keys = builder.op("Shape", {node.input(1)}, length);
  if (node.input(4) != no_value) {
    keys = builder.op("Add", {keys, builder.op("Shape", {node.input(4)}, length)});
  }
  const ValueId width = builder.op("Shape", {node.input(3)}, {{"start", -1}});
  if (builder.type(width).contents && builder.type(width).contents == builder.type(keys).contents) {
    return;
  }
  // This is `keys` for a width of 1 and otherwise 1, in arithmetic that inference can follow on symbolic sizes.
  const ValueId excess = builder.op("Mul", {keys, builder.op("Sub", {builder.integers({2}), width})});
  node.inputs[3] = builder.op("Expand", {node.input(3), builder.op("Max", {excess, builder.integers({1})})});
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

/// Adds the nodes of FlexAttention's subgraph of this name, if it has one, and returns what they make of the operand.
ValueId inline_modifier(Builder& builder, const Node& node, std::string_view name, ValueId operand) {
  const auto subgraph = std::ranges::find(node.subgraphs, name, &Subgraph::name);
  if (subgraph == node.subgraphs.end()) {
    return operand;
  }
  const Graph& graph = *subgraph->graph;
  if (graph.inputs.size() != 1 + node.captured_count || graph.outputs.size() != 1) {
    invalid("{} must have one input and one output", name);
  }
  std::vector<ValueId> outer;
  outer.reserve(graph.values.size());
  for (const GraphValue& value : graph.values) {
    outer.push_back(value.type.constant ? builder.constant(value.type.constant) : no_value);
  }
  for (std::size_t input = 0; input < graph.inputs.size(); ++input) {
    outer[graph.inputs[input]] = input == 0 ? operand : node.inputs[node.inputs.size() - graph.inputs.size() + input];
  }
  for (const Node& inner : graph.nodes) {
    Node copy = inner;
    for (ValueId& input : copy.inputs) {
      input = input != no_value ? outer[input] : no_value;
    }
    const std::vector<ValueId> results = builder.add(std::move(copy), inner.outputs.size());
    for (std::size_t output = 0; output < results.size(); ++output) {
      if (inner.outputs[output] != no_value) {
        outer[inner.outputs[output]] = results[output];
      }
    }
  }
  return builder.cast(outer[graph.outputs[0]], builder.dtype(operand));
}

std::vector<ValueId> lower_flex_attention(Builder& builder, const Node& node) {
  if (node.subgraphs.empty()) {
    return {builder.op("Attention", node.inputs, node.attributes)};
  }
  for (const Subgraph& subgraph : node.subgraphs) {
    if (subgraph.name != "score_mod" && subgraph.name != "prob_mod") {
      invalid("has no attribute \"{}\" that holds a graph", subgraph.name);
    }
  }
  // Nothing reads this node, but its rule checks the operands.
  builder.op("Attention", {node.input(0), node.input(1), node.input(2)}, node.attributes);
  ValueId scores = scaled_scores(builder, node, widen(builder, node.input(0)), widen(builder, node.input(1)));
  if (node.attributes.has("softmax_precision")) {
    scores = builder.cast(scores, static_cast<DType>(node.attributes.integer("softmax_precision")));
  }
  const ValueId weights = builder.op("Softmax", {inline_modifier(builder, node, "score_mod", scores)});
  const ValueId result = weigh_values(builder, inline_modifier(builder, node, "prob_mod", weights), node.input(2));
  return {builder.cast(result, builder.dtype(node.input(0)))};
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
      .optional("left_window_size", TENON_ATTRIBUTE_INT)
      .optional("right_window_size", TENON_ATTRIBUTE_INT)
      .optional("spelled_out", TENON_ATTRIBUTE_INT)
      .attribute("is_causal", 0)
      .attribute("softcap", 0.0F)
      .attribute("qk_matmul_output_mode", 0)
      .form(
          "q_num_heads and kv_num_heads are always there. The core sets spelled_out on a node that it raised from "
          "MatMul, Add, Softmax and MatMul, which keeps their meaning: a score plus the mask is rounded to T, and a "
          "query that sees no key gives NaN. Its mask has a column for each key.")
      .revision(
          "Any other node with a mask, nonpad_kv_seqlen or a window. A query that sees no key gives zeros, a mask "
          "hides the keys past its end even if its last size is 1, and with nonpad_kv_seqlen the queries are the last "
          "of the filled positions.",
          [](const Builder& /*types*/, const Node& node) { return may_hide_all_keys(node); })
      .upgrade(24, broadcast_single_column)
      .rule(rules::attention)
      .decomposition(decompose_attention)
      .heavy();
  registry.define_in("ai.onnx.preview", "FlexAttention", "query: T, key: T, value: T -> output: T where T: float")
      .optional("scale", TENON_ATTRIBUTE_FLOAT)
      .optional("softmax_precision", TENON_ATTRIBUTE_INT)
      .lowered(lower_flex_attention);
  registry
      .define("LinearAttention",
              "query: T, key: T, value: T, past_state?: S, decay?: T, beta?: T "
              "-> output: T, present_state?: S, states?: S where T: float, S: float",
              27)
      .required("q_num_heads", TENON_ATTRIBUTE_INT)
      .required("kv_num_heads", TENON_ATTRIBUTE_INT)
      .optional("v_num_heads", TENON_ATTRIBUTE_INT)
      .choice("update_rule", {"gated_delta", "linear", "gated", "delta"})
      .attribute("scale", 0.0F)
      .attribute("chunk_size", 64)
      .form("decay and beta are given exactly if update_rule uses them.")
      .revision("A node with v_num_heads other than 0, or with the output states.",
                [](const Builder& /*types*/, const Node& node) {
                  return (node.attributes.has("v_num_heads") && node.attributes.integer("v_num_heads") != 0) ||
                         node.output(2) != no_value;
                })
      .rule(rules::linear_attention)
      .heavy();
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
