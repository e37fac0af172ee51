// ONNX Runtime's Attention, QAttention and MultiHeadAttention, in terms of the standard Attention.
#include <algorithm>
#include <limits>

#include "attention_heads.hpp"
#include "attention_masks.hpp"
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

using kit::Builder;
using kit::Tensor;

constexpr float lowest_float = std::numeric_limits<float>::lowest();

/// The operands of the three operators, which differ only in how they are passed.
struct AttentionOperands {
  std::vector<Tensor> heads;  ///< The query, the key and the value, as [batch, heads, length, size].
  /// Of rank 1, where the keys of each sample end. Otherwise a flag for each key, or for each query and key.
  Tensor padding;
  Tensor bias;
  Tensor past_key;
  Tensor past_value;
  /// With a shared buffer, how much of the past is filled. The present is then as long as the past.
  Tensor filled;
  Tensor beams;  ///< cache_indirection.

  Tensor past_count(const Builder& builder) const {
    return filled || !past_key ? filled : size_of(builder, past_key, 2);
  }
};

Tensor filled_length(const Builder& builder, Tensor past_sequence_length) {
  return builder.op("Reshape", {builder.cast(past_sequence_length, DType::int64), builder.integers({})});
}

/// What is added to the scores, if anything. With `is_causal`, the standard operator hides the later keys.
Tensor additive_mask(const Builder& builder, kit::Node node, const AttentionOperands& operands, Tensor key_count,
                     bool is_causal) {
  // The mask is float32 whatever the operands are, since float16 would make a huge filter value infinite.
  const Tensor zero = builder.scalar(0.0F);
  Tensor mask;
  if (operands.padding) {
    mask = builder.op("Where", {unpadded_keys(builder, node, operands.padding, key_count), zero,
                                builder.scalar(node.real("mask_filter_value"))});
  }
  if (node.flag("unidirectional") && !is_causal) {
    const Tensor is_seen =
        unidirectional_keys(builder, size_of(builder, operands.heads[0], 2), operands.past_count(builder), key_count);
    mask = builder.op("Where", {is_seen, mask ? mask : zero, builder.scalar(lowest_float)});
  }
  if (!operands.bias) {
    return mask;
  }
  const Tensor bias = with_width(builder, operands.bias, key_count);
  return mask ? builder.op("Add", {builder.cast(bias, DType::float32), mask}) : bias;
}

/// The cache as each beam sees it. For each past position, `beams` names the beam of the same sample that holds it.
Tensor follow_beams(const Builder& builder, Tensor cache, Tensor beams, Tensor filled) {
  if (known_rank("cache_indirection", beams) != 3) {
    kit::invalid("cache_indirection must have rank 3, got ", beams.rank());
  }
  const Tensor width = size_of(builder, beams, 1);
  const Tensor heads = size_of(builder, cache, 1);
  const Tensor capacity = size_of(builder, cache, 2);
  const Tensor steps = positions(builder, capacity);
  const Tensor own = positions(builder, width);
  // The Gather refuses a beam that does not exist, and would count a negative one from the end.
  const Tensor given = builder.cast(beams, DType::int64);
  const Tensor named = builder.op("Where", {builder.op("Less", {given, builder.integers({0})}), width, given});
  const Tensor beam = builder.op(
      "Gather", {own, builder.op("Where", {builder.op("Less", {steps, filled}), named, unsqueeze(builder, own, {1})})});
  const Tensor first_beam = builder.op("Mul", {positions(builder, size_of(builder, beams, 0)), width});
  const Tensor sample = builder.op("Add", {beam, unsqueeze(builder, first_beam, {1, 2})});
  const Tensor head = builder.op("Add", {builder.op("Mul", {unsqueeze(builder, sample, {2}), heads}),
                                         unsqueeze(builder, positions(builder, heads), {1})});
  const Tensor row = builder.op("Add", {builder.op("Mul", {head, capacity}), steps});
  const Tensor rows = builder.op("Gather", {builder.op("Flatten", {cache}, {{"axis", 3}}), row});
  return builder.op("Reshape", {rows, builder.op("Shape", {cache})}, {{"allowzero", 1}});
}

/// Replaces the node's first output and its scores, and returns the present key and value. `is_square` says that there
/// are sure to be as many new keys as queries.
std::vector<Tensor> attend(const Builder& builder, kit::Node node, const AttentionOperands& operands, bool is_square) {
  const Tensor scores = node.output(3);
  // ONNX Runtime gives later keys the lowest float. That differs from hiding them if the padding is as low, or if the
  // scores are an output.
  const bool is_causal = node.flag("unidirectional") && is_square && !scores &&
                         (!operands.padding || node.real("mask_filter_value") > lowest_float);
  const Tensor key_count = plus(builder, size_of(builder, operands.heads[1], 2), operands.past_count(builder));
  std::vector<Tensor> inputs = operands.heads;
  std::vector<Tensor> present{inputs[1], inputs[2]};
  inputs.push_back(additive_mask(builder, node, operands, key_count, is_causal));
  const bool concatenates = operands.past_key && !operands.filled;
  if (operands.filled) {
    const Tensor batch = builder.op("Shape", {inputs[0]}, {{"end", 1}});
    const Tensor starts = builder.op("Expand", {operands.filled, batch});
    present = {builder.op("TensorScatter", {operands.past_key, inputs[1], starts}),
               builder.op("TensorScatter", {operands.past_value, inputs[2], starts})};
    for (std::size_t index = 0; index < present.size(); ++index) {
      inputs[index + 1] =
          operands.beams ? follow_beams(builder, present[index], operands.beams, operands.filled) : present[index];
    }
    inputs.insert(inputs.end(), {Tensor(), Tensor(), builder.op("Expand", {key_count, batch})});
  } else {
    inputs.insert(inputs.end(), {operands.past_key, operands.past_value});
  }
  std::vector<kit::Attribute> settings = with_scale(node, {"is_causal", is_causal ? 1 : 0});
  std::size_t output_count = concatenates ? 3 : 1;
  if (scores) {
    settings.emplace_back("qk_matmul_output_mode", 2);
    output_count = 4;
  }
  const std::vector<Tensor> results = builder.node("", "Attention", inputs, settings, output_count);
  builder.replace(node.output(), merge_heads(builder, results[0]));
  if (scores) {
    builder.replace(scores, operands.filled ? first_along(builder, results[3], 3, key_count) : results[3]);
  }
  return concatenates ? std::vector<Tensor>{results[1], results[2]} : present;
}

/// do_rotary is the rotary embedding of GPT-NeoX: it pairs the two halves of the rotated part, and its base is 10,000.
void rotate_queries_and_keys(const Builder& builder, kit::Node node, AttentionOperands& operands) {
  const Tensor query = operands.heads[0];
  const std::int64_t given = node.has("rotary_embedding_dim") ? node.integer("rotary_embedding_dim") : 0;
  const std::int64_t rotated = given != 0 ? given : query.size(3);
  if (query.size(3) < 0) {
    kit::unsupported("with do_rotary, the size of a head must be known at load");
  }
  if (rotated < 0 || rotated > query.size(3) || rotated % 2 != 0) {
    kit::invalid("the rotated size must be even, and at most the head's ", query.size(3), ", got ", rotated);
  }
  const std::int64_t pairs = rotated / 2;
  const Tensor exponents = builder.op("Div", {builder.cast(positions(builder, builder.scalar(pairs)), DType::float32),
                                              builder.scalar(static_cast<float>(pairs))});
  const Tensor steps = plus(builder, positions(builder, size_of(builder, query, 2)), operands.past_count(builder));
  const Tensor angles = builder.op("Div", {unsqueeze(builder, builder.cast(steps, DType::float32), {0, 2}),
                                           builder.op("Pow", {builder.scalar(10000.0F), exponents})});
  const Tensor cosines = builder.cast(builder.op("Cos", {angles}), query.dtype());
  const Tensor sines = builder.cast(builder.op("Sin", {angles}), query.dtype());
  for (Tensor& part : std::span(operands.heads).first(2)) {
    part = builder.op("RotaryEmbedding", {part, cosines, sines}, {{"rotary_embedding_dim", rotated}});
  }
}

/// Attention and QAttention, once their input is projected. Their past and present stack the keys on the values.
void attend_packed(const Builder& builder, kit::Node node, Tensor packed, Tensor past, AttentionOperands operands) {
  if (node.has("qkv_hidden_sizes")) {
    const kit::Sizes sizes = node.integers("qkv_hidden_sizes");
    operands.heads =
        builder.node("", "Split", {packed, builder.integers({sizes.begin(), sizes.end()})}, {{"axis", -1}}, 3);
  } else {
    operands.heads = unpack(builder, packed, {1, 1, 1});
  }
  for (Tensor& projection : operands.heads) {
    projection = split_heads(builder, projection, head_count(node, "num_heads"));
  }
  if (past) {
    operands.past_key = builder.op("Gather", {past, builder.scalar(std::int64_t{0})});
    operands.past_value = builder.op("Gather", {past, builder.scalar(std::int64_t{1})});
  }
  if (node.flag("do_rotary")) {
    rotate_queries_and_keys(builder, node, operands);
  }
  const std::vector<Tensor> present = attend(builder, node, operands, true);
  if (node.output(1)) {
    const std::vector<Tensor> halves{unsqueeze(builder, present[0], {0}), unsqueeze(builder, present[1], {0})};
    builder.replace(node.output(1), builder.op("Concat", halves, {{"axis", 0}}));
  }
}

void decompose_attention(const Builder& builder, kit::Node node) {
  AttentionOperands operands{.padding = node.input(3), .bias = node.input(5)};
  if (node.flag("past_present_share_buffer") && node.input(4)) {
    if (!node.input(6)) {
      kit::invalid("past_present_share_buffer needs the input past_sequence_length");
    }
    operands.filled = filled_length(builder, node.input(6));
  }
  const Tensor packed = plus(builder, builder.op("MatMul", {node.input(0), node.input(1)}), node.input(2));
  attend_packed(builder, node, packed, node.input(4), operands);
}

void decompose_quantized_attention(const Builder& builder, kit::Node node) {
  if (node.flag("past_present_share_buffer") && node.input(8)) {
    kit::invalid("past_present_share_buffer needs a past_sequence_length, for which QAttention has no input");
  }
  const Tensor packed = builder.node(
      domain, "MatMulIntegerToFloat",
      {node.input(0), node.input(1), node.input(3), node.input(4), node.input(6), node.input(7), node.input(2)})[0];
  attend_packed(builder, node, packed, node.input(8), {.padding = node.input(5)});
}

/// MultiHeadAttention's query, key and value, with those that come as [batch, length, heads, parts, size] taken apart.
std::vector<Tensor> separate_projections(const Builder& builder, kit::Node node) {
  if (node.input(1) && node.input(2)) {
    return {node.input(0), node.input(1), node.input(2)};
  }
  const Tensor packed = node.input(node.input(1) ? 1 : 0);
  const std::int64_t count = node.input(1) ? 2 : 3;
  if (node.input(2) || known_rank("a packed query or key", packed) != 5) {
    kit::invalid("a key or value may be left out only if it is packed into an earlier input of rank 5");
  }
  std::vector<Tensor> projections(3, node.input(0));
  const std::vector<Tensor> parts =
      builder.node("", "Split", {packed, builder.integers(Integers(count, 1))}, {{"axis", 3}}, count);
  std::ranges::transform(parts, projections.end() - count, [&](Tensor part) {
    const Tensor width = builder.op(
        "Mul", {builder.op("Shape", {part}, {{"start", 4}}), builder.integers({head_count(node, "num_heads")})});
    const Tensor shape = builder.op("Concat", {builder.op("Shape", {part}, {{"end", 2}}), width}, {{"axis", 0}});
    return builder.op("Reshape", {part, shape}, {{"allowzero", 1}});
  });
  return projections;
}

/// A key and a value that come split into heads have had their bias added.
void add_projection_biases(const Builder& builder, kit::Node node, std::vector<Tensor>& projections) {
  const Tensor bias = node.input(3);
  // The parts of a constant are constants, which a backend can fold into the matmuls that made the projections.
  std::span<const std::byte> left = bias.is_constant() ? node.constant<std::byte>(bias) : std::span<const std::byte>();
  Tensor start = builder.integers({0});
  for (Tensor& projection : projections) {
    if (known_rank("a query, key or value", projection) != 3) {
      return;
    }
    const std::int64_t width = projection.size(2);
    const Tensor end = builder.op("Add", {start, builder.op("Shape", {projection}, {{"start", 2}})});
    const bool is_at_hand = width > 0 && byte_size(bias.dtype(), width) <= left.size();
    const Tensor part =
        is_at_hand ? builder.constant(bias.dtype(), {&width, 1}, left.data()) : builder.op("Slice", {bias, start, end});
    left = left.subspan(is_at_hand ? byte_size(bias.dtype(), width) : left.size());
    projection = builder.op("Add", {projection, part});
    start = end;
  }
}

void decompose_multi_head_attention(const Builder& builder, kit::Node node) {
  AttentionOperands operands{separate_projections(builder, node), node.input(4), node.input(5), node.input(6),
                             node.input(7)};
  // Cross-attention is given these two as well, and has no past to apply them to.
  if (operands.past_key && node.input(8)) {
    operands.filled = filled_length(builder, node.input(8));
    operands.beams = node.input(9);
  } else if (operands.past_key && node.input(9)) {
    kit::invalid("cache_indirection needs the input past_sequence_length");
  }
  if (node.input(3)) {
    add_projection_biases(builder, node, operands.heads);
  }
  for (Tensor& projection : operands.heads) {
    projection = split_heads(builder, projection, head_count(node, "num_heads"));
  }
  const bool is_square = node.same_size(operands.heads[0], 2, operands.heads[1], 2);
  const std::vector<Tensor> present = attend(builder, node, operands, is_square);
  builder.replace(node.output(1), present[0]);
  builder.replace(node.output(2), present[1]);
}

kit::Definition with_padding_mask(const char* name, const char* signature) {
  return with_heads(name, signature).attribute("unidirectional", 0).attribute("mask_filter_value", -10000.0F);
}

kit::Definition with_projection(const char* name, const char* signature) {
  return with_padding_mask(name, signature).attribute("do_rotary", 0).attribute("past_present_share_buffer", 0);
}

}  // namespace

void add_attention(kit::Registry& registry) {
  registry.add(with_projection("Attention",
                               "input: T, weights: T, bias?: T, mask_index?: int32, past?: T, attention_bias?: T, "
                               "past_sequence_length?: int32 -> output: T, present?: T where T: float")
                   .optional("qkv_hidden_sizes", TENON_ATTRIBUTE_INTS)
                   .attribute("rotary_embedding_dim", 0)
                   .decomposition(decompose_attention));
  registry.add(with_projection("QAttention",
                               "input: A, weight: B, bias: T, input_scale: T, weight_scale: T, mask_index?: int32, "
                               "input_zero_point?: A, weight_zero_point?: B, past?: T -> output: T, present?: T "
                               "where A: int8|uint8, B: int8|uint8, T: float32|float16")
                   .decomposition(decompose_quantized_attention));
  registry.add(with_padding_mask("MultiHeadAttention",
                                 "query: T, key?: T, value?: T, bias?: T, key_padding_mask?: int32, "
                                 "attention_bias?: T, past_key?: T, past_value?: T, past_sequence_length?: int32, "
                                 "cache_indirection?: int32 -> output: T, present_key?: T, present_value?: T, "
                                 "qk?: T where T: float")
                   .decomposition(decompose_multi_head_attention));
}

}  // namespace tenon::ort_contrib
