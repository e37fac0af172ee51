// Linear attention and Gated DeltaNet, as ONNX's LinearAttention.
#include <cmath>
#include <optional>

#include "axes.hpp"
#include "operators.hpp"
#include "packed_sequences.hpp"
#include "state_window.hpp"

namespace tenon::ort_contrib {
namespace linear_attention {
namespace {

/// The operands that have a row for each token, each [batch, length, width]. The gates may be omitted.
struct Tokens {
  kit::Tensor query;
  kit::Tensor key;
  kit::Tensor value;
  kit::Tensor decay;
  kit::Tensor beta;

  template <typename Change>
  Tokens map(const Change& change) const {
    const auto given = [&](kit::Tensor operand) { return operand ? change(operand) : operand; };
    return {given(query), given(key), given(value), given(decay), given(beta)};
  }
};

struct HeadCounts {
  std::int64_t query;
  std::int64_t key;
  std::int64_t value;
};

bool uses_decay(kit::Node node) { return node.text("update_rule").starts_with("gated"); }
bool uses_beta(kit::Node node) { return node.text("update_rule").ends_with("delta"); }

/// Gives the output, the last state and, if three results are asked for, the state after every token.
std::vector<kit::Tensor> attend(const kit::Builder& builder, kit::Node node, const Tokens& tokens, kit::Tensor past,
                                HeadCounts heads, std::size_t result_count = 2) {
  return builder.node("", "LinearAttention", {tokens.query, tokens.key, tokens.value, past, tokens.decay, tokens.beta},
                      {{"q_num_heads", heads.query},
                       {"kv_num_heads", heads.key},
                       {"v_num_heads", heads.value != heads.key ? heads.value : 0},
                       {"update_rule", std::string(node.text("update_rule"))},
                       {"scale", node.real("scale")}},
                      result_count);
}

/// Repeats each head in turn, until there are `count`.
kit::Tensor repeat_heads(const kit::Builder& builder, kit::Tensor value, kit::Tensor head_size, std::int64_t count) {
  const kit::Tensor heads = axes::split_last(builder, value, head_size);
  const kit::Tensor times = builder.op("Div", {builder.integers({count}), axes::size(builder, heads, 2)});
  const kit::Tensor repeats = builder.op("Concat", {builder.integers({1, 1, 1}), times}, {{"axis", 0}});
  return axes::merge_last(builder, builder.op("Tile", {heads, repeats}));
}

/// The key may have fewer heads than the value. ONNX's operator allows that only if the query has as few.
HeadCounts match_heads(const kit::Builder& builder, kit::Node node, Tokens& tokens) {
  const std::int64_t query = node.integer("q_num_heads");
  const std::int64_t value = node.integer("kv_num_heads");
  if (query < 1 || value < 1) {
    kit::invalid("q_num_heads and kv_num_heads must be positive, got ", query, " and ", value);
  }
  const auto width = [](kit::Tensor operand) { return operand.rank() == 3 ? operand.size(2) : TENON_UNKNOWN; };
  const std::int64_t head_size = width(tokens.query) / query;
  const std::int64_t key = head_size > 0 && width(tokens.key) > 0 ? width(tokens.key) / head_size : 0;
  if ((key == value && query >= value) || (key == query && query <= value)) {
    return {query, key, value};
  }
  const kit::Tensor size = builder.op("Div", {axes::size(builder, tokens.query, -1), builder.integers({query})});
  tokens.key = repeat_heads(builder, tokens.key, size, value);
  if (query < value) {
    tokens.query = repeat_heads(builder, tokens.query, size, value);
  }
  return {std::max(query, value), value, value};
}

void decompose(const kit::Builder& builder, kit::Node node) {
  const std::int64_t window = state_window(node);
  Tokens tokens{node.input(0), node.input(1), node.input(2), uses_decay(node) ? node.input(4) : kit::Tensor(),
                uses_beta(node) ? node.input(5) : kit::Tensor()};
  const HeadCounts heads = match_heads(builder, node, tokens);
  const kit::Tensor past = latest_state(builder, node.input(3), window);
  if (window == 0) {
    const std::vector<kit::Tensor> results = attend(builder, node, tokens, past, heads);
    builder.replace(node.output(0), results[0]);
    builder.replace(node.output(1), results[1]);
    return;
  }
  // A state for every token of a long prompt would fill the memory, so the window runs apart from what precedes it.
  const auto between = [&](std::int64_t begin, std::int64_t end) {
    return tokens.map([&](kit::Tensor operand) {
      return axes::slice(builder, operand, 1, builder.integers({begin}), builder.integers({end}));
    });
  };
  const std::vector<kit::Tensor> early = attend(builder, node, between(0, -window), past, heads);
  const std::vector<kit::Tensor> late =
      attend(builder, node, between(-window, axes::past_the_last), early[1], heads, 3);
  builder.replace(node.output(0), builder.op("Concat", {early[0], late[0]}, {{"axis", 1}}));
  const kit::Tensor missing = builder.op("Sub", {builder.integers({window}), axes::size(builder, late[2], 1)});
  const kit::Tensor pads = builder.op("Concat", {missing, builder.integers({0})}, {{"axis", 0}});
  const kit::Tensor states = axes::transpose(builder, late[2], {1, 0, 2, 3, 4});
  builder.replace(node.output(1), builder.op("Pad", {states, pads, {}, builder.integers({0})}));
}

namespace delta_net {

enum Input : std::uint8_t { query, key, value, offsets, decay, beta, state, a_log, dt_bias, capture_count };

struct Sizes {
  std::int64_t token_rank;  ///< 2 for [batch, length], and 1 for [tokens].
  HeadCounts heads;
  std::int64_t key_size;
};

std::int64_t known_size(const char* what, kit::Tensor operand, std::int64_t axis) {
  if (known_rank(what, operand) < -axis) {
    kit::invalid(what, " must have rank ", -axis, " or more, got ", operand.rank());
  }
  if (operand.size(axis) < 1) {
    kit::unsupported("the number and the size of the heads of ", what, " must be known at load, and not 0");
  }
  return operand.size(axis);
}

/// Without a key and a value, the query holds all three, and the state tells how.
Sizes find_sizes(kit::Node node) {
  if (static_cast<bool>(node.input(key)) != static_cast<bool>(node.input(value))) {
    kit::invalid("key and value must be given together");
  }
  if (node.input(key)) {
    const HeadCounts heads{known_size("query", node.input(query), -2), known_size("key", node.input(key), -2),
                           known_size("value", node.input(value), -2)};
    if (heads.query != heads.key) {
      kit::invalid("the heads of query and key must match, got ", heads.query, " and ", heads.key);
    }
    return {node.input(query).rank() - 2, heads, known_size("query", node.input(query), -1)};
  }
  if (!node.input(state)) {
    kit::invalid("a query that is packed with its key and value needs initial_state");
  }
  const std::int64_t value_heads = known_size("initial_state", node.input(state), -3);
  const std::int64_t key_size = known_size("initial_state", node.input(state), -1);
  const std::int64_t value_size = known_size("initial_state", node.input(state), -2);
  const std::int64_t width = known_size("query", node.input(query), -1);
  const std::int64_t key_heads =
      value_size <= width / value_heads ? (width - value_heads * value_size) / key_size / 2 : 0;
  if (key_heads < 1) {
    kit::invalid("a packed query of width ", width, " is too narrow for the heads of initial_state");
  }
  return {node.input(query).rank() - 1, {key_heads, key_heads, value_heads}, key_size};
}

/// x / sqrt(sum(x * x) + epsilon) for each head, which is an RMSNormalization with a constant scale.
kit::Tensor normalize_heads(const kit::Builder& builder, kit::Tensor rows, std::int64_t head_size, float epsilon) {
  const auto count = static_cast<float>(head_size);
  const kit::Tensor size = builder.integers({head_size});
  const std::vector<float> scale(head_size, 1 / std::sqrt(count));
  return axes::merge_last(builder, builder.op("RMSNormalization",
                                              {axes::split_last(builder, rows, size),
                                               builder.constant(DType::float32, {&head_size, 1}, scale.data())},
                                              {{"epsilon", epsilon / count}}));
}

/// That of Kimi Delta Attention.
bool has_bounded_gate(kit::Node node) {
  return node.text("gate_activation") == "sigmoid" || node.text("gate_activation") == "kda";
}

kit::Tensor activate_decay(const kit::Builder& builder, kit::Node node, kit::Tensor rows, std::int64_t head_count) {
  const std::string_view activation = node.text("gate_activation");
  const bool is_softplus = activation == "softplus" || activation == "qwen";
  if (activation == "none") {
    return rows;
  }
  if (!is_softplus && !has_bounded_gate(node)) {
    kit::invalid("gate_activation must be none, softplus, qwen, sigmoid or kda, got \"", activation, "\"");
  }
  if (!node.input(a_log) || !node.input(dt_bias)) {
    kit::invalid("gate_activation \"", activation, "\" needs the inputs a_log and dt_bias");
  }
  const kit::Tensor by_head = builder.integers({head_count, -1});
  const kit::Tensor head_size = builder.op("Div", {axes::size(builder, rows, -1), builder.integers({head_count})});
  const kit::Tensor raw = builder.op(
      "Add", {axes::split_last(builder, rows, head_size), builder.op("Reshape", {node.input(dt_bias), by_head})});
  const kit::Tensor rate =
      builder.op("Exp", {builder.op("Reshape", {node.input(a_log), builder.integers({head_count, 1})})});
  if (is_softplus) {
    return axes::merge_last(builder, builder.op("Mul", {builder.op("Softplus", {raw}), builder.op("Neg", {rate})}));
  }
  const kit::Tensor fraction = builder.op("Sigmoid", {builder.op("Mul", {raw, rate})});
  return axes::merge_last(builder, builder.op("Mul", {fraction, builder.scalar(node.real("gate_lower_bound"))}));
}

/// As float32 with the heads in one axis, and with every activation applied.
Tokens read_tokens(const kit::Builder& builder, kit::Node node, const Sizes& sizes) {
  Tokens tokens{node.input(query), node.input(key), node.input(value),
                uses_decay(node) ? node.input(decay) : kit::Tensor(),
                uses_beta(node) ? node.input(beta) : kit::Tensor()};
  tokens = tokens.map([&](kit::Tensor operand) {
    const bool has_head_axis = known_rank("every input", operand) == sizes.token_rank + 2;
    return builder.cast(has_head_axis ? axes::merge_last(builder, operand) : operand, DType::float32);
  });
  if (!tokens.key) {
    const std::int64_t width = sizes.heads.key * sizes.key_size;
    const kit::Tensor widths = builder.integers({width, width, sizes.heads.value * node.input(state).size(-2)});
    const std::vector<kit::Tensor> parts = builder.node("", "Split", {tokens.query, widths}, {{"axis", -1}}, 3);
    tokens = {parts[0], parts[1], parts[2], tokens.decay, tokens.beta};
  }
  if (node.flag("qk_l2_norm")) {
    const float epsilon = has_bounded_gate(node) ? 1e-6F : 1e-12F;  // As in ONNX Runtime.
    tokens.query = normalize_heads(builder, tokens.query, sizes.key_size, epsilon);
    tokens.key = normalize_heads(builder, tokens.key, sizes.key_size, epsilon);
  }
  if (tokens.decay) {
    tokens.decay = activate_decay(builder, node, tokens.decay, sizes.heads.value);
  }
  if (const std::string_view activation = node.text("beta_activation"); activation == "sigmoid") {
    tokens.beta = tokens.beta ? builder.op("Sigmoid", {tokens.beta}) : tokens.beta;
  } else if (activation != "none") {
    kit::invalid("beta_activation must be none or sigmoid, got \"", activation, "\"");
  }
  return tokens;
}

void decompose(const kit::Builder& builder, kit::Node node) {
  decline_state_updates(node);
  decline_inputs(node, {{capture_count, "capture_count"}});
  const Sizes sizes = find_sizes(node);
  if (sizes.token_rank != 1 && (sizes.token_rank != 2 || node.input(offsets))) {
    kit::invalid("query must start with one axis of tokens, or without cu_seqlens with [batch, length]");
  }
  Tokens tokens = read_tokens(builder, node, sizes);
  std::optional<PackedSequences> sequences;
  if (node.input(offsets)) {
    // A token of zeros leaves the state as it is.
    sequences.emplace(builder, node.input(offsets), tokens.query);
    tokens = tokens.map([&](kit::Tensor rows) { return sequences->pad(rows); });
  } else if (sizes.token_rank == 1) {
    if (!node.input(state)) {
      kit::invalid("without cu_seqlens, initial_state must be given, to tell the batch size");
    }
    const kit::Tensor batch = axes::size(builder, node.input(state), 0);
    const kit::Tensor length = builder.op("Div", {axes::size(builder, tokens.query, 0), batch});
    tokens = tokens.map(
        [&](kit::Tensor rows) { return axes::reshape(builder, rows, {batch, length, axes::sizes(builder, rows, 1)}); });
  }
  const auto transposed = [&](kit::Tensor matrices) { return axes::transpose(builder, matrices, {0, 1, 3, 2}); };
  const kit::Tensor past = node.input(state) ? transposed(node.input(state)) : kit::Tensor();
  const std::vector<kit::Tensor> results = attend(builder, node, tokens, past, sizes.heads);
  const kit::Tensor output =
      axes::reshape(builder, sequences ? sequences->pack(results[0]) : results[0],
                    {axes::sizes(builder, node.input(query), 0, sizes.token_rank),
                     builder.integers({sizes.heads.value}), axes::size(builder, results[1], -1)});
  builder.replace(node.output(0), builder.cast(output, node.input(query).dtype()));
  if (node.output(1)) {
    builder.replace(node.output(1), transposed(results[1]));
  }
}

}  // namespace delta_net

kit::Definition definition(const char* name, const char* signature) {
  return kit::Definition(domain, name, signature)
      .attribute("update_rule", "gated_delta")
      .attribute("scale", 0.0F)
      .attribute("chunk_size", 64);
}

}  // namespace
}  // namespace linear_attention

void add_linear_attention(kit::Registry& registry) {
  registry.add(linear_attention::definition("LinearAttention",
                                            "query: T, key: T, value: T, past_state?: S, decay?: T, beta?: T "
                                            "-> output: T, present_state: S where T: float, S: float")
                   .required("q_num_heads", TENON_ATTRIBUTE_INT)
                   .required("kv_num_heads", TENON_ATTRIBUTE_INT)
                   .attribute("state_window", 0)
                   .decomposition(linear_attention::decompose));
  registry.add(linear_attention::definition(
                   "GatedDeltaNet",
                   "query: T, key?: T, value?: T, cu_seqlens?: int32, decay?: G, beta?: G, initial_state?: float32, "
                   "a_log?: float32, dt_bias?: float32, capture_count?: int32, state_update_active?: int32 "
                   "-> output: T, final_state?: float32, state_update?: float32 "
                   "where T: float32|float16|bfloat16, G: float32|float16|bfloat16")
                   .attribute("gate_activation", "none")
                   .attribute("gate_lower_bound", -5.0F)
                   .attribute("beta_activation", "none")
                   .attribute("qk_l2_norm", 0)
                   .attribute("state_update_capacity", 0)
                   .decomposition(linear_attention::delta_net::decompose));
}

}  // namespace tenon::ort_contrib
