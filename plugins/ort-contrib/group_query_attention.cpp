// ONNX Runtime's GroupQueryAttention, in terms of the standard operators.
#include <cmath>
#include <limits>

#include "attention_heads.hpp"
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

using kit::Builder;
using kit::Tensor;

/// The positions of GroupQueryAttention's inputs.
namespace grouped {
enum Input : std::uint8_t {
  query,
  key,
  value,
  past_key,
  past_value,
  seqlens_k,
  total_length,
  cos_cache,
  sin_cache,
  position_ids,
  attention_bias,
  head_sink,
  k_scale,
  v_scale,
  q_norm_weight,
  k_norm_weight,
  query_seqlens,
};
}  // namespace grouped

/// Which keys each query sees, as [batch, 1, queries, keys]. `token_positions` is [batch, queries].
Tensor visible_keys(const Builder& builder, kit::Node node, Tensor token_positions, Tensor lengths, Tensor key_count) {
  const Tensor keys = positions(builder, key_count);
  const Tensor is_filled = builder.op("Less", {keys, unsqueeze(builder, lengths, {1, 2, 3})});
  if (!node.flag("causal")) {
    return is_filled;
  }
  const Tensor ages = builder.op("Sub", {unsqueeze(builder, token_positions, {1, 3}), keys});
  const Tensor is_seen =
      builder.op("And", {builder.op("GreaterOrEqual", {ages, builder.scalar(std::int64_t{0})}), is_filled});
  const std::int64_t window = node.integer("local_window_size");
  return window > 0 ? builder.op("And", {is_seen, builder.op("Less", {ages, builder.scalar(window)})}) : is_seen;
}

/// On a first prompt, ONNX Runtime reads only the first of all the position_ids, and every sample counts on from it.
Tensor given_positions(const Builder& builder, kit::Node node, Tensor count, Tensor total) {
  const Tensor position_ids = node.input(grouped::position_ids);
  if (node.input(grouped::query_seqlens)) {
    return position_ids;
  }
  const Tensor first = builder.op("Slice", {position_ids, builder.integers({0, 0}), builder.integers({1, 1})});
  const Tensor counted = builder.op("Add", {first, positions(builder, count)});
  return builder.op("Where", {builder.op("Equal", {count, total}), counted, position_ids});
}

/// The past, grown to `capacity` tokens if it is shorter, with each sample's new tokens written from its start on.
Tensor update_cache(const Builder& builder, Tensor past, Tensor fresh, Tensor starts, Tensor capacity) {
  const Tensor kept = past ? past : fresh;
  const Tensor missing = unsqueeze(builder, builder.op("Sub", {capacity, size_of(builder, kept, 2)}), {0});
  const Tensor pads = builder.op("Concat", {builder.integers({0}), missing}, {{"axis", 0}});
  return builder.op("TensorScatter", {builder.op("Pad", {kept, pads, Tensor(), builder.integers({2})}), fresh, starts});
}

/// A sink is the score of one more key, whose value is zeros. It goes first, since a mask may end before the keys do.
/// `operands` are the standard operator's query, key, value and additive mask.
void add_sinks(const Builder& builder, Tensor sinks, std::vector<Tensor>& operands) {
  const Tensor rows = builder.op("Shape", {operands[0]}, {{"end", 3}});
  const auto for_each_query = [&](Tensor columns) {
    return builder.op("Expand", {columns, builder.op("Concat", {rows, builder.integers({1})}, {{"axis", 0}})});
  };
  operands[3] = builder.op("Concat", {for_each_query(sinks), for_each_query(operands[3])}, {{"axis", 3}});
  for (Tensor& cache : std::span(operands).subspan(1, 2)) {
    cache = builder.op("Pad", {cache, builder.integers({1, 0}), Tensor(), builder.integers({2})});
  }
}

/// `operands` are the standard operator's query, key and value, of which the last two are whole caches.
Tensor attend_to_cache(const Builder& builder, kit::Node node, std::vector<Tensor> operands, Tensor token_positions,
                       Tensor lengths, Tensor total) {
  const DType dtype = operands[0].dtype();
  const Tensor bias = node.input(grouped::attention_bias);
  const Tensor sinks = node.input(grouped::head_sink);
  const bool has_sinks = sinks || node.integer("smooth_softmax") == 1;
  Tensor mask = visible_keys(builder, node, token_positions, lengths, bias ? total : size_of(builder, operands[1], 2));
  if (bias || has_sinks) {
    mask = builder.op("Where", {mask, bias ? with_width(builder, bias, total) : builder.scalar(0.0F, dtype),
                                builder.scalar(-std::numeric_limits<float>::infinity(), dtype)});
  }
  operands.push_back(mask);
  if (has_sinks) {
    add_sinks(builder,
              sinks ? builder.op("Reshape", {sinks, builder.integers({head_count(node, "num_heads"), 1, 1})})
                    : builder.scalar(0.0F, dtype),
              operands);
  }
  return builder.op("Attention", operands, with_scale(node, {"softcap", node.real("softcap")}));
}

float norm_epsilon(kit::Node node, const char* name) {
  const float epsilon = node.real(node.has(name) ? name : "qk_norm_epsilon");
  if (!std::isfinite(epsilon) || epsilon <= 0) {
    kit::invalid("the epsilon of the queries' and keys' norms must be finite and positive, got ", epsilon);
  }
  return epsilon;
}

void check_group_query_attention(kit::Node node) {
  const auto given = [&](grouped::Input input) { return static_cast<bool>(node.input(input)); };
  if (node.output(3)) {
    kit::unsupported("the output output_qk is not supported");
  }
  if (node.text("k_quant_type") != "NONE" || node.text("v_quant_type") != "NONE" || given(grouped::k_scale) ||
      given(grouped::v_scale)) {
    kit::unsupported("a quantized KV cache is not supported");
  }
  if (!node.flag("causal") && node.integer("local_window_size") != -1) {
    kit::invalid("local_window_size must be -1 unless causal is 1");
  }
  if (given(grouped::key) != given(grouped::value) || given(grouped::past_key) != given(grouped::past_value) ||
      given(grouped::q_norm_weight) != given(grouped::k_norm_weight)) {
    kit::invalid("key and value, past_key and past_value, and q_norm_weight and k_norm_weight each come in pairs");
  }
  if (node.flag("sliding_window_cache") && (node.integer("local_window_size") < 1 || !given(grouped::past_key))) {
    kit::invalid("sliding_window_cache needs a positive local_window_size, and the input past_key");
  }
  if (node.flag("do_rotary") && (!given(grouped::cos_cache) || !given(grouped::sin_cache))) {
    kit::invalid("do_rotary needs the inputs cos_cache and sin_cache");
  }
}

/// The outputs of the node with some other inputs, and with a cache that holds every position.
std::vector<Tensor> again_with(const Builder& builder, kit::Node node,
                               const std::vector<std::pair<grouped::Input, Tensor>>& changes) {
  std::vector<Tensor> inputs;
  for (std::size_t input = 0; input <= grouped::query_seqlens; ++input) {
    inputs.push_back(node.input(input));
  }
  for (const auto& [input, value] : changes) {
    inputs[input] = value;
  }
  std::vector<kit::Attribute> settings;
  for (const char* name : {"num_heads", "kv_num_heads", "do_rotary", "rotary_interleaved", "local_window_size",
                           "smooth_softmax", "causal"}) {
    settings.emplace_back(name, node.integer(name));
  }
  for (const char* name : {"scale", "softcap", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) {
    if (node.has(name)) {
      settings.emplace_back(name, node.real(name));
    }
  }
  return builder.node(domain, "GroupQueryAttention", inputs, settings, 3);
}

/// An integer input as int64, with this shape.
Tensor reshaped(const Builder& builder, kit::Node node, grouped::Input input, const Integers& shape) {
  return builder.op("Reshape", {builder.cast(node.input(input), DType::int64), builder.integers(shape)});
}

/// For each sample, the tokens that it has after this call and before it.
std::pair<Tensor, Tensor> sample_lengths(const Builder& builder, kit::Node node, Tensor count) {
  const Tensor after =
      plus(builder, reshaped(builder, node, grouped::seqlens_k, {-1}), builder.scalar(std::int64_t{1}));
  const Tensor valid =
      node.input(grouped::query_seqlens) ? reshaped(builder, node, grouped::query_seqlens, {-1}) : count;
  // A prompt that is padded on the right is longer than its sample, and starts at 0.
  return {after, builder.op("Max", {builder.op("Sub", {after, valid}), builder.scalar(std::int64_t{0})})};
}

/// For each sample, `count` places along an axis of the value from its offset on, repeating the last that there is.
Tensor run_of_places(const Builder& builder, Tensor value, std::int64_t axis, Tensor offsets, Tensor count) {
  const Tensor places = builder.op("Add", {unsqueeze(builder, offsets, {1, 2, 3}), positions(builder, count)});
  return builder.op("Min", {places, plus(builder, size_of(builder, value, axis), builder.scalar(std::int64_t{-1}))});
}

/// With sliding_window_cache, the cache has lost its first positions. It drops them in runs, each time that it is full,
/// and keeps the window. So this attends to a cache with room for the new tokens, and then drops what is due.
std::vector<Tensor> slide_window(const Builder& builder, kit::Node node) {
  const Tensor zero = builder.scalar(std::int64_t{0});
  const Tensor minus_one = builder.scalar(std::int64_t{-1});
  const Tensor count = size_of(builder, node.input(grouped::query), -2);
  const Tensor capacity = size_of(builder, node.input(grouped::past_key), 2);
  // The Gather refuses a cache that is shorter than the window.
  const Tensor kept =
      builder.op("Gather", {positions(builder, capacity), builder.scalar(node.integer("local_window_size") - 1)});
  const Tensor run = builder.op("Sub", {capacity, kept});
  const auto dropped_by = [&](Tensor tokens) {
    const Tensor excess = builder.op("Max", {builder.op("Sub", {tokens, capacity}), zero});
    return builder.op("Mul", {builder.op("Div", {plus(builder, plus(builder, excess, run), minus_one), run}), run});
  };
  const auto [after, before] = sample_lengths(builder, node, count);
  const Tensor lost = dropped_by(before);
  const Tensor room = builder.op("Add", {capacity, count});
  Tensor rows = builder.op("Add", {unsqueeze(builder, before, {1}), positions(builder, count)});
  if (node.input(grouped::position_ids)) {
    const Tensor given = given_positions(builder, node, count, reshaped(builder, node, grouped::total_length, {}));
    rows = builder.op("Expand", {given, builder.op("Shape", {rows})});
  }
  Tensor bias = node.input(grouped::attention_bias);
  if (bias) {
    const Tensor columns = run_of_places(builder, bias, 3, lost, room);
    const auto repeated_like = [&](Tensor value, Tensor other) {
      const Tensor sizes = builder.op("Shape", {other}, {{"end", 3}});
      return builder.op("Expand", {value, builder.op("Concat", {sizes, builder.integers({1})}, {{"axis", 0}})});
    };
    bias = builder.op("GatherElements", {repeated_like(bias, columns), repeated_like(columns, bias)}, {{"axis", 3}});
  }
  const Tensor last = plus(builder, builder.op("Sub", {after, lost}), minus_one);
  std::vector<Tensor> results = again_with(builder, node,
                                           {{grouped::seqlens_k, builder.cast(last, DType::int32)},
                                            {grouped::total_length, builder.cast(room, DType::int32)},
                                            {grouped::position_ids, rows},
                                            {grouped::attention_bias, bias}});
  const Tensor places = run_of_places(builder, results[1], 2, builder.op("Sub", {dropped_by(after), lost}), capacity);
  const Tensor shape = builder.integers({1, head_count(node, "kv_num_heads"), 1, 1});
  const Tensor indices =
      unsqueeze(builder, builder.op("Squeeze", {builder.op("Expand", {places, shape}), builder.integers({2})}), {3});
  for (Tensor& cache : std::span(results).subspan(1)) {
    cache = builder.op("GatherND", {cache, indices}, {{"batch_dims", 2}});
  }
  return results;
}

/// A node stays whole, so that a backend can give it one kernel, only if the present's size follows from other sizes.
/// So a total that is mere data is first made the size of an empty tensor. Nothing if inference follows it already, in
/// which case it can tell that two such sizes are the same.
Tensor total_as_size(const Builder& builder, kit::Node node, Tensor total) {
  const Tensor size = unsqueeze(builder, total, {0});
  const Tensor shape = builder.op("Concat", {size, size, builder.integers({0})}, {{"axis", 0}});
  const Tensor empty = builder.op("Reshape", {builder.integers({}), shape}, {{"allowzero", 1}});
  if (node.same_size(empty, 0, empty, 1)) {
    return {};
  }
  const Tensor largest = builder.scalar(std::int64_t{std::numeric_limits<std::int32_t>::max()});
  return builder.cast(builder.op("Min", {size_of(builder, empty, 0), largest}), DType::int32);
}

/// The query, the key and the value as [batch, heads, length, size], with the first two normalized.
std::vector<Tensor> grouped_heads(const Builder& builder, kit::Node node) {
  const Integers heads{head_count(node, "num_heads"), head_count(node, "kv_num_heads"),
                       head_count(node, "kv_num_heads")};
  std::vector<Tensor> parts = node.input(grouped::key)
                                  ? std::vector<Tensor>{node.input(0), node.input(1), node.input(2)}
                                  : unpack(builder, node.input(grouped::query), heads);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    parts[index] = split_heads(builder, parts[index], heads[index]);
  }
  if (node.input(grouped::q_norm_weight)) {
    parts[0] = builder.op("RMSNormalization", {parts[0], node.input(grouped::q_norm_weight)},
                          {{"epsilon", norm_epsilon(node, "q_norm_epsilon")}});
    parts[1] = builder.op("RMSNormalization", {parts[1], node.input(grouped::k_norm_weight)},
                          {{"epsilon", norm_epsilon(node, "k_norm_epsilon")}});
  }
  return parts;
}

std::vector<Tensor> group_query_attention(const Builder& builder, kit::Node node) {
  if (node.flag("sliding_window_cache")) {
    return slide_window(builder, node);
  }
  const Tensor total = reshaped(builder, node, grouped::total_length, {});
  if (const Tensor size = total_as_size(builder, node, total)) {
    return again_with(builder, node, {{grouped::total_length, size}});
  }
  std::vector<Tensor> parts = grouped_heads(builder, node);
  const Tensor count = size_of(builder, parts[0], 2);
  const Tensor past = node.input(grouped::past_key);
  const Tensor past_count = past ? size_of(builder, past, 2) : builder.scalar(std::int64_t{0});
  const auto [lengths, before] = sample_lengths(builder, node, count);
  // The Gather refuses to start beyond the end of the past.
  const Tensor starts =
      builder.op("Gather", {positions(builder, plus(builder, past_count, builder.scalar(std::int64_t{1}))), before});
  const Tensor token_positions = builder.op("Add", {unsqueeze(builder, starts, {1}), positions(builder, count)});
  if (node.flag("do_rotary")) {
    const Tensor cosines = node.input(grouped::cos_cache);
    const Tensor rows =
        node.input(grouped::position_ids) ? given_positions(builder, node, count, total) : token_positions;
    // A layer that reads the cache of another has no new keys.
    for (Tensor& part : std::span(parts).first(parts[1].size(2) == 0 ? 1 : 2)) {
      const bool is_as_long = &part == parts.data() || node.same_size(part, 2, parts[0], 2);
      const Tensor own_rows = is_as_long ? rows : first_along(builder, rows, 1, size_of(builder, part, 2));
      part = builder.op(
          "RotaryEmbedding", {part, cosines, node.input(grouped::sin_cache), own_rows},
          {{"interleaved", node.integer("rotary_interleaved")}, {"rotary_embedding_dim", 2 * pair_count(cosines)}});
    }
  }
  const Tensor capacity = past ? builder.op("Max", {total, past_count}) : total;
  parts[1] = update_cache(builder, past, parts[1], starts, capacity);
  parts[2] = update_cache(builder, node.input(grouped::past_value), parts[2], starts, capacity);
  parts[0] = merge_heads(builder, attend_to_cache(builder, node, parts, token_positions, lengths, total));
  return parts;
}

void decompose_group_query_attention(const Builder& builder, kit::Node node) {
  check_group_query_attention(node);
  const std::vector<Tensor> results = group_query_attention(builder, node);
  for (std::size_t output = 0; output < results.size(); ++output) {
    builder.replace(node.output(output), results[output]);
  }
}

}  // namespace

void add_group_query_attention(kit::Registry& registry) {
  registry.add(with_heads("GroupQueryAttention",
                          "query: T, key?: T, value?: T, past_key?: T, past_value?: T, seqlens_k: int32, "
                          "total_sequence_length: int32, cos_cache?: T, sin_cache?: T, position_ids?: int64, "
                          "attention_bias?: T, head_sink?: T, k_scale?: float32, v_scale?: float32, q_norm_weight?: T, "
                          "k_norm_weight?: T, query_seqlens?: int32 "
                          "-> output: T, present_key?: T, present_value?: T, output_qk?: T where T: float")
                   .required("kv_num_heads", TENON_ATTRIBUTE_INT)
                   .attribute("do_rotary", 0)
                   .attribute("rotary_interleaved", 0)
                   .attribute("local_window_size", -1)
                   .attribute("softcap", 0.0F)
                   .attribute("smooth_softmax", 0)
                   .attribute("causal", 1)
                   .attribute("qk_output", 0)
                   .attribute("sliding_window_cache", 0)
                   .attribute("k_quant_type", "NONE")
                   .attribute("v_quant_type", "NONE")
                   .optional("kv_cache_bit_width", TENON_ATTRIBUTE_INT)
                   .attribute("qk_norm_epsilon", 1e-6F)
                   .optional("q_norm_epsilon", TENON_ATTRIBUTE_FLOAT)
                   .optional("k_norm_epsilon", TENON_ATTRIBUTE_FLOAT)
                   .decomposition(decompose_group_query_attention));
}

}  // namespace tenon::ort_contrib
