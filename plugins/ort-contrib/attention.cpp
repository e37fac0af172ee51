// ONNX Runtime's attention operators and rotary embedding, in terms of the standard ones.
#include "operators.hpp"
#include "phrases.hpp"

namespace tenon::ort_contrib {
namespace {

using kit::Builder;
using kit::Tensor;

void decline_flag(kit::Node node, const char* name) {
  if (node.flag(name)) {
    kit::unsupported(name, " is not supported");
  }
}

std::int64_t head_count(kit::Node node, const char* name) {
  const std::int64_t count = node.integer(name);
  if (count < 1 || count > (std::int64_t{1} << 30)) {
    kit::invalid(name, " must be from 1 to 2^30, got ", count);
  }
  return count;
}

/// [batch, length, heads * size] as [batch, heads, length, size]. A value of rank 4 is that already.
Tensor split_heads(const Builder& builder, Tensor value, std::int64_t heads) {
  if (known_rank("a query, key or value", value) == 4) {
    return value;
  }
  const Tensor count = builder.integers({heads});
  const Tensor size = builder.op("Div", {builder.op("Shape", {value}, {{"start", 2}}), count});
  const Tensor shape = builder.op("Concat", {builder.op("Shape", {value}, {{"end", 2}}), count, size}, {{"axis", 0}});
  const Tensor split = builder.op("Reshape", {value, shape}, {{"allowzero", 1}});
  return builder.op("Transpose", {split}, {{"perm", Integers{0, 2, 1, 3}}});
}

Tensor merge_heads(const Builder& builder, Tensor value) {
  const Tensor shape = builder.op("Shape", {value});
  const auto sizes = [&](const Integers& axes) { return builder.op("Gather", {shape, builder.integers(axes)}); };
  const Tensor merged =
      builder.op("Concat", {sizes({0, 2}), builder.op("Mul", {sizes({1}), sizes({3})})}, {{"axis", 0}});
  const Tensor tokens = builder.op("Transpose", {value}, {{"perm", Integers{0, 2, 1, 3}}});
  return builder.op("Reshape", {tokens, merged}, {{"allowzero", 1}});
}

/// The query, the key and the value that lie side by side along the last axis, in these proportions.
std::vector<Tensor> unpack(const Builder& builder, Tensor packed, const Integers& shares) {
  const Tensor weights = builder.integers(shares);
  const Tensor scaled = builder.op("Mul", {builder.op("Shape", {packed}, {{"start", -1}}), weights});
  const Tensor sizes = builder.op("Div", {scaled, builder.integers({shares[0] + shares[1] + shares[2]})});
  return builder.node("", "Split", {packed, sizes}, {{"axis", -1}}, 3);
}

/// A scale of 0 stands for the default.
std::vector<kit::Attribute> with_scale(kit::Node node, kit::Attribute setting) {
  std::vector<kit::Attribute> settings{std::move(setting)};
  if (node.real("scale") != 0) {
    settings.emplace_back("scale", node.real("scale"));
  }
  return settings;
}

/// The operands of Attention and MultiHeadAttention, which differ only in how they are passed.
struct Operands {
  std::vector<Tensor> projections;
  /// The number of keys in each sample, or else a flag for each key, or for each query and key.
  Tensor padding;
  Tensor bias;
  Tensor past_key;
  Tensor past_value;
};

Tensor padding_bias(const Builder& builder, kit::Node node, const Operands& operands, Tensor key) {
  const std::int64_t rank = known_rank("the mask", operands.padding);
  Tensor is_seen;
  if (rank == 1) {
    const Tensor past = operands.past_key ? size_of(builder, operands.past_key, 2) : Tensor();
    const Tensor lengths = unsqueeze(builder, builder.cast(operands.padding, DType::int64), {1, 2, 3});
    is_seen = builder.op("Less", {positions(builder, plus(builder, size_of(builder, key, 2), past)), lengths});
  } else if (rank == 2 || rank == 3) {
    const Tensor flags = unsqueeze(builder, operands.padding, rank == 2 ? Integers{1, 2} : Integers{1});
    is_seen = builder.op("Greater", {flags, builder.scalar(std::int32_t{0})});
  } else {
    kit::unsupported("the mask must have rank 1, 2 or 3, got ", rank);
  }
  const DType dtype = key.dtype();
  return builder.op("Where",
                    {is_seen, builder.scalar(0.0F, dtype), builder.scalar(node.real("mask_filter_value"), dtype)});
}

/// Replaces the node's first output, and returns the present key and value if the node has a use for them.
std::vector<Tensor> attend(const Builder& builder, kit::Node node, const Operands& operands) {
  std::vector<Tensor> inputs = operands.projections;
  for (Tensor& projection : inputs) {
    projection = split_heads(builder, projection, head_count(node, "num_heads"));
  }
  const Tensor bias =
      operands.padding ? plus(builder, padding_bias(builder, node, operands, inputs[1]), operands.bias) : operands.bias;
  inputs.insert(inputs.end(), {bias, operands.past_key, operands.past_value});
  const std::vector<Tensor> results =
      builder.node("", "Attention", inputs, with_scale(node, {"is_causal", node.integer("unidirectional")}),
                   node.output(1) || node.output(2) ? 3 : 1);
  builder.replace(node.output(), merge_heads(builder, results[0]));
  return {results.begin() + 1, results.end()};
}

void decompose_attention(const Builder& builder, kit::Node node) {
  decline_flag(node, "do_rotary");
  decline_flag(node, "past_present_share_buffer");
  const Tensor packed = plus(builder, builder.op("MatMul", {node.input(0), node.input(1)}), node.input(2));
  Operands operands{.padding = node.input(3), .bias = node.input(5)};
  if (node.has("qkv_hidden_sizes")) {
    const kit::Sizes sizes = node.integers("qkv_hidden_sizes");
    operands.projections =
        builder.node("", "Split", {packed, builder.integers({sizes.begin(), sizes.end()})}, {{"axis", -1}}, 3);
  } else {
    operands.projections = unpack(builder, packed, {1, 1, 1});
  }
  if (node.input(4)) {
    operands.past_key = builder.op("Gather", {node.input(4), builder.scalar(std::int64_t{0})});
    operands.past_value = builder.op("Gather", {node.input(4), builder.scalar(std::int64_t{1})});
  }
  const std::vector<Tensor> present = attend(builder, node, operands);
  if (node.output(1)) {
    const std::vector<Tensor> halves{unsqueeze(builder, present[0], {0}), unsqueeze(builder, present[1], {0})};
    builder.replace(node.output(1), builder.op("Concat", halves, {{"axis", 0}}));
  }
}

void decompose_multi_head_attention(const Builder& builder, kit::Node node) {
  decline_inputs(node, {{8, "past_sequence_length"}, {9, "cache_indirection"}});
  if (!node.input(1) || !node.input(2)) {
    kit::unsupported("a packed query, key and value is not supported");
  }
  Operands operands{
      {node.input(0), node.input(1), node.input(2)}, node.input(4), node.input(5), node.input(6), node.input(7)};
  // A key and a value that come split into heads have had their bias added.
  Tensor start = builder.integers({0});
  for (Tensor& projection : operands.projections) {
    if (node.input(3) && known_rank("a query, key or value", projection) == 3) {
      const Tensor end = builder.op("Add", {start, builder.op("Shape", {projection}, {{"start", 2}})});
      projection = builder.op("Add", {projection, builder.op("Slice", {node.input(3), start, end})});
      start = end;
    }
  }
  const std::vector<Tensor> present = attend(builder, node, operands);
  for (std::size_t index = 0; index < present.size(); ++index) {
    builder.replace(node.output(index + 1), present[index]);
  }
}

/// Half of the rotated size, which is the caches' width.
std::int64_t pair_count(Tensor cache) {
  if (cache.rank() != 2 || cache.size(1) < 1) {
    kit::unsupported("cos_cache must have rank 2, and a width that is known at load");
  }
  return cache.size(1);
}

void decompose_rotary_embedding(const Builder& builder, kit::Node node) {
  decline_flag(node, "is_packed_batching");
  const Tensor input = node.input(0);
  const bool is_packed = known_rank("the input", input) == 3;
  Tensor places = node.input(1);
  if (known_rank("position_ids", places) < 2) {
    // A single number is the position of the first token.
    const Tensor steps = positions(builder, size_of(builder, input, is_packed ? 1 : 2));
    places =
        unsqueeze(builder, builder.op("Add", {steps, builder.op("Reshape", {places, builder.integers({1})})}), {0});
  }
  std::int64_t heads = is_packed ? node.integer("num_heads") : 0;
  if (is_packed && heads == 0) {
    if (input.size(2) < 0) {
      kit::unsupported("without num_heads, the input's last size must be known at load");
    }
    heads = input.size(2) / (2 * pair_count(node.input(2)));
  }
  builder.replace(node.output(), builder.op("RotaryEmbedding", {input, node.input(2), node.input(3), places},
                                            {{"num_heads", heads},
                                             {"interleaved", node.integer("interleaved")},
                                             {"rotary_embedding_dim", node.integer("rotary_embedding_dim")}}));
}

/// Which of the cache's keys each query sees, as [batch, 1, queries, keys]. `places` is [batch, queries].
Tensor visible_keys(const Builder& builder, kit::Node node, Tensor places, Tensor lengths, Tensor capacity) {
  const Tensor keys = positions(builder, capacity);
  const Tensor ages = builder.op("Sub", {unsqueeze(builder, places, {1, 3}), keys});
  Tensor is_seen = builder.op("And", {builder.op("GreaterOrEqual", {ages, builder.scalar(std::int64_t{0})}),
                                      builder.op("Less", {keys, unsqueeze(builder, lengths, {1, 2, 3})})});
  if (const std::int64_t window = node.integer("local_window_size"); window > 0) {
    // A query in the padding keeps the last real key, so that its softmax has something to weigh.
    const Tensor last = builder.op("Sub", {lengths, builder.scalar(std::int64_t{1})});
    const Tensor is_last = builder.op("Equal", {keys, unsqueeze(builder, last, {1, 2, 3})});
    const Tensor is_recent = builder.op("Less", {ages, builder.scalar(window)});
    is_seen = builder.op("And", {is_seen, builder.op("Or", {is_recent, is_last})});
  }
  return is_seen;
}

/// The past, grown to `capacity` tokens if it is shorter, with each sample's new tokens written from its start on.
Tensor update_cache(const Builder& builder, Tensor past, Tensor fresh, Tensor starts, Tensor capacity) {
  const Tensor kept = past ? past : fresh;
  const Tensor missing = unsqueeze(builder, builder.op("Sub", {capacity, size_of(builder, kept, 2)}), {0});
  const Tensor pads = builder.op("Concat", {builder.integers({0}), missing}, {{"axis", 0}});
  return builder.op("TensorScatter", {builder.op("Pad", {kept, pads, Tensor(), builder.integers({2})}), fresh, starts});
}

void decompose_group_query_attention(const Builder& builder, kit::Node node) {
  decline_inputs(node, {{10, "attention_bias"}, {11, "head_sink"}});
  if (node.integer("smooth_softmax") == 1) {
    kit::unsupported("smooth_softmax is not supported");
  }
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
  const Tensor places = builder.op("Add", {unsqueeze(builder, starts, {1}), positions(builder, count)});
  if (node.flag("do_rotary")) {
    if (!node.input(7) || !node.input(8)) {
      kit::invalid("do_rotary needs the inputs cos_cache and sin_cache");
    }
    for (Tensor& part : std::span(parts).first(2)) {
      part = builder.op("RotaryEmbedding", {part, node.input(7), node.input(8), node.input(9) ? node.input(9) : places},
                        {{"interleaved", node.integer("rotary_interleaved")},
                         {"rotary_embedding_dim", 2 * pair_count(node.input(7))}});
    }
  }
  const Tensor total = reshaped(6, {});
  const Tensor capacity = node.input(3) ? builder.op("Max", {total, size_of(builder, node.input(3), 2)}) : total;
  const Tensor keys = update_cache(builder, node.input(3), parts[1], starts, capacity);
  const Tensor values = update_cache(builder, node.input(4), parts[2], starts, capacity);
  const Tensor mask = visible_keys(builder, node, places, lengths, size_of(builder, keys, 2));
  const Tensor result =
      builder.op("Attention", {parts[0], keys, values, mask}, with_scale(node, {"softcap", node.real("softcap")}));
  builder.replace(node.output(0), merge_heads(builder, result));
  builder.replace(node.output(1), keys);
  builder.replace(node.output(2), values);
}

kit::Definition with_heads(const char* name, const char* signature) {
  return kit::Definition(domain, name, signature).required("num_heads", TENON_ATTRIBUTE_INT).attribute("scale", 0.0F);
}

kit::Definition with_padding_mask(const char* name, const char* signature) {
  return with_heads(name, signature).attribute("unidirectional", 0).attribute("mask_filter_value", -10000.0F);
}

}  // namespace

void add_attention(kit::Registry& registry) {
  registry.add(with_padding_mask("Attention",
                                 "input: T, weights: T, bias?: T, mask_index?: int32, past?: T, attention_bias?: T, "
                                 "past_sequence_length?: int32 -> output: T, present?: T where T: float")
                   .optional("qkv_hidden_sizes", TENON_ATTRIBUTE_INTS)
                   .attribute("do_rotary", 0)
                   .attribute("rotary_embedding_dim", 0)
                   .attribute("past_present_share_buffer", 0)
                   .decomposition(decompose_attention));
  registry.add(with_padding_mask("MultiHeadAttention",
                                 "query: T, key?: T, value?: T, bias?: T, key_padding_mask?: int32, "
                                 "attention_bias?: T, past_key?: T, past_value?: T, past_sequence_length?: int32, "
                                 "cache_indirection?: int32 -> output: T, present_key?: T, present_value?: T "
                                 "where T: float")
                   .decomposition(decompose_multi_head_attention));
  registry.add(with_heads("GroupQueryAttention",
                          "query: T, key?: T, value?: T, past_key?: T, past_value?: T, seqlens_k: int32, "
                          "total_sequence_length: int32, cos_cache?: T, sin_cache?: T, position_ids?: int64, "
                          "attention_bias?: T, head_sink?: T -> output: T, present_key?: T, present_value?: T "
                          "where T: float")
                   .required("kv_num_heads", TENON_ATTRIBUTE_INT)
                   .attribute("do_rotary", 0)
                   .attribute("rotary_interleaved", 0)
                   .attribute("local_window_size", -1)
                   .attribute("softcap", 0.0F)
                   .attribute("smooth_softmax", 0)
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
