// ONNX Runtime's GroupQueryAttention and RotaryEmbedding, in terms of the standard operators.
#include "attention_heads.hpp"
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

using kit::Builder;
using kit::Tensor;

/// Half of the rotated size, which is the caches' width.
std::int64_t pair_count(Tensor cache) {
  if (cache.rank() != 2 || cache.size(1) < 1) {
    kit::unsupported("cos_cache must have rank 2, and a width that is known at load");
  }
  return cache.size(1);
}

/// A cache may be as wide as half a head though less is rotated. ONNX Runtime then reads it as rows of the narrow
/// width.
Tensor as_rows_of(const Builder& builder, Tensor cache, std::int64_t pairs) {
  if (pairs <= 0 || (cache.rank() == 2 && cache.size(1) == pairs)) {
    return cache;
  }
  const Tensor rows = builder.op("Shape", {cache}, {{"end", 1}});
  const Tensor width = builder.integers({pairs});
  const Tensor elements = builder.op("Reshape", {cache, builder.integers({-1})});
  const Tensor used = builder.op("Slice", {elements, builder.integers({0}), builder.op("Mul", {rows, width})});
  return builder.op("Reshape", {used, builder.op("Concat", {rows, width}, {{"axis", 0}})});
}

void decompose_rotary_embedding(const Builder& builder, kit::Node node) {
  decline_flag(node, "is_packed_batching");
  const Tensor input = node.input(0);
  const bool is_packed = known_rank("the input", input) == 3;
  Tensor token_positions = node.input(1);
  if (known_rank("position_ids", token_positions) < 2) {
    // A single number is the position of the first token.
    const Tensor steps = positions(builder, size_of(builder, input, is_packed ? 1 : 2));
    token_positions = unsqueeze(
        builder, builder.op("Add", {steps, builder.op("Reshape", {token_positions, builder.integers({1})})}), {0});
  }
  std::int64_t heads = is_packed ? node.integer("num_heads") : 0;
  if (is_packed && heads == 0) {
    if (input.size(2) < 0) {
      kit::unsupported("without num_heads, the input's last size must be known at load");
    }
    heads = input.size(2) / (2 * pair_count(node.input(2)));
  }
  const std::int64_t pairs = node.integer("rotary_embedding_dim") / 2;
  const Tensor cosines = as_rows_of(builder, node.input(2), pairs);
  const Tensor sines = as_rows_of(builder, node.input(3), pairs);
  builder.replace(node.output(), builder.op("RotaryEmbedding", {input, cosines, sines, token_positions},
                                            {{"num_heads", heads},
                                             {"interleaved", node.integer("interleaved")},
                                             {"rotary_embedding_dim", node.integer("rotary_embedding_dim")}}));
}

/// Which of the cache's keys each query sees, as [batch, 1, queries, keys]. `token_positions` is [batch, queries].
Tensor visible_keys(const Builder& builder, kit::Node node, Tensor token_positions, Tensor lengths, Tensor capacity) {
  const Tensor keys = positions(builder, capacity);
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
Tensor given_positions(const Builder& builder, Tensor position_ids, Tensor count, Tensor total) {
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

void check_group_query_attention(kit::Node node) {
  decline_inputs(node, {{10, "attention_bias"},
                        {11, "head_sink"},
                        {12, "k_scale"},
                        {13, "v_scale"},
                        {14, "q_norm_weight"},
                        {15, "k_norm_weight"},
                        {16, "query_seqlens"}});
  decline_flag(node, "sliding_window_cache");
  if (node.flag("qk_output") || node.output(3)) {
    kit::unsupported("the output output_qk is not supported");
  }
  if (node.integer("smooth_softmax") == 1) {
    kit::unsupported("smooth_softmax is not supported");
  }
  if (node.text("k_quant_type") != "NONE" || node.text("v_quant_type") != "NONE") {
    kit::unsupported("a quantized KV cache is not supported");
  }
  if (!node.flag("causal") && node.integer("local_window_size") != -1) {
    kit::invalid("local_window_size must be -1 unless causal is 1");
  }
}

void decompose_group_query_attention(const Builder& builder, kit::Node node) {
  check_group_query_attention(node);
  const Integers heads{head_count(node, "num_heads"), head_count(node, "kv_num_heads"),
                       head_count(node, "kv_num_heads")};
  std::vector<Tensor> parts = node.input(1) && node.input(2)
                                  ? std::vector<Tensor>{node.input(0), node.input(1), node.input(2)}
                                  : unpack(builder, node.input(0), heads);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    parts[index] = split_heads(builder, parts[index], heads[index]);
  }
  const auto reshaped = [&](std::size_t input, const Integers& shape) {
    return builder.op("Reshape", {builder.cast(node.input(input), DType::int64), builder.integers(shape)});
  };
  const Tensor count = size_of(builder, parts[0], 2);
  const Tensor lengths = builder.op("Add", {reshaped(5, {-1}), builder.scalar(std::int64_t{1})});
  // A prompt that is padded on the right is longer than its sample, and starts at 0.
  const Tensor starts = builder.op("Max", {builder.op("Sub", {lengths, count}), builder.scalar(std::int64_t{0})});
  const Tensor token_positions = builder.op("Add", {unsqueeze(builder, starts, {1}), positions(builder, count)});
  const Tensor total = reshaped(6, {});
  if (node.flag("do_rotary")) {
    if (!node.input(7) || !node.input(8)) {
      kit::invalid("do_rotary needs the inputs cos_cache and sin_cache");
    }
    const Tensor rows = node.input(9) ? given_positions(builder, node.input(9), count, total) : token_positions;
    for (Tensor& part : std::span(parts).first(2)) {
      part = builder.op("RotaryEmbedding", {part, node.input(7), node.input(8), rows},
                        {{"interleaved", node.integer("rotary_interleaved")},
                         {"rotary_embedding_dim", 2 * pair_count(node.input(7))}});
    }
  }
  const Tensor capacity = node.input(3) ? builder.op("Max", {total, size_of(builder, node.input(3), 2)}) : total;
  const Tensor keys = update_cache(builder, node.input(3), parts[1], starts, capacity);
  const Tensor values = update_cache(builder, node.input(4), parts[2], starts, capacity);
  const Tensor mask = visible_keys(builder, node, token_positions, lengths, size_of(builder, keys, 2));
  const Tensor result =
      builder.op("Attention", {parts[0], keys, values, mask}, with_scale(node, {"softcap", node.real("softcap")}));
  builder.replace(node.output(0), merge_heads(builder, result));
  builder.replace(node.output(1), keys);
  builder.replace(node.output(2), values);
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
                   .optional("qk_norm_epsilon", TENON_ATTRIBUTE_FLOAT)
                   .optional("q_norm_epsilon", TENON_ATTRIBUTE_FLOAT)
                   .optional("k_norm_epsilon", TENON_ATTRIBUTE_FLOAT)
                   .decomposition(decompose_group_query_attention));
  registry.add(kit::Definition(domain, "RotaryEmbedding",
                               "input: T, position_ids: int64, cos_cache: T, sin_cache: T -> output: T where T: float")
                   .attribute("num_heads", 0)
                   .attribute("rotary_embedding_dim", 0)
                   .attribute("interleaved", 0)
                   .attribute("is_packed_batching", 0)
                   .attribute("scale", 1.0F)
                   .decomposition(decompose_rotary_embedding));
}

}  // namespace tenon::ort_contrib
