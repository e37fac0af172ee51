// ONNX Runtime's Attention and MultiHeadAttention, in terms of the standard Attention.
#include <limits>

#include "attention_heads.hpp"
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

using kit::Builder;
using kit::Tensor;

constexpr float lowest_float = std::numeric_limits<float>::lowest();

/// The operands of Attention and MultiHeadAttention, which differ only in how they are passed.
struct Operands {
  std::vector<Tensor> projections;
  /// Of rank 1, where the keys of each sample end. Otherwise a flag for each key, or for each query and key.
  Tensor padding;
  Tensor bias;
  Tensor past_key;
  Tensor past_value;
};

/// A mask of rank 1 begins with the end of each sample's keys. With 2 * batch elements it goes on to their starts.
/// With 3 * batch + 2 it goes on to offsets, which only ONNX Runtime's CUDA kernels read.
Tensor keys_in_range(const Builder& builder, kit::Node node, Tensor mask, Tensor keys) {
  const Tensor bounds = builder.cast(mask, DType::int64);
  if (known_rank("the query", node.input(0)) > 0 && node.same_size(mask, 0, node.input(0), 0)) {
    return builder.op("Less", {keys, unsqueeze(builder, bounds, {1, 2, 3})});
  }
  const Tensor batch = builder.op("Shape", {node.input(0)}, {{"end", 1}});
  const Tensor given = builder.op("Shape", {mask});
  const Tensor twice = builder.op("Add", {batch, batch});
  const Tensor has_starts = builder.op("Equal", {given, twice});
  const Tensor has_offsets =
      builder.op("Equal", {given, builder.op("Add", {builder.op("Add", {twice, batch}), builder.integers({2})})});
  // The Reshape refuses any other size.
  const Tensor size = builder.op("Where", {builder.op("Or", {has_starts, has_offsets}), given, batch});
  const Tensor checked = builder.op("Reshape", {bounds, size});
  const Tensor samples = positions(builder, size_of(builder, node.input(0), 0));
  const auto bounds_at = [&](Tensor indices) {
    return unsqueeze(builder, builder.op("Gather", {checked, indices}), {1, 2, 3});
  };
  const Tensor starts = builder.op(
      "Where", {has_starts, bounds_at(builder.op("Sub", {samples, batch})), builder.scalar(std::int64_t{0})});
  return builder.op("And",
                    {builder.op("Less", {keys, bounds_at(samples)}), builder.op("GreaterOrEqual", {keys, starts})});
}

/// Which keys are not padding, as [batch, 1, 1 or queries, keys].
Tensor unpadded_keys(const Builder& builder, kit::Node node, Tensor mask, Tensor key_count) {
  const std::int64_t rank = known_rank("the mask", mask);
  if (rank == 1) {
    return keys_in_range(builder, node, mask, positions(builder, key_count));
  }
  if (rank != 2 && rank != 3) {
    kit::unsupported("the mask must have rank 1, 2 or 3, got ", rank);
  }
  const Tensor flags = unsqueeze(builder, mask, rank == 2 ? Integers{1, 2} : Integers{1});
  const Tensor is_set = builder.op("Greater", {flags, builder.scalar(std::int32_t{0})});
  // A single column is a dummy that hides nothing. Any other width must be that of the keys.
  const Tensor is_dummy = builder.op("Equal", {size_of(builder, flags, 3), builder.scalar(std::int64_t{1})});
  return builder.op("Expand", {builder.op("Or", {is_set, is_dummy}), unsqueeze(builder, key_count, {0})});
}

/// What `unidirectional` lets each query see in ONNX Runtime's CPU kernel, as [queries, keys]: the past and the new
/// keys up to its own index, except that the last query sees every key, however many there are.
Tensor unidirectional_keys(const Builder& builder, Tensor query_count, Tensor past_count, Tensor key_count) {
  const Tensor steps = unsqueeze(builder, positions(builder, query_count), {1});
  const Tensor is_last = builder.op("Equal", {plus(builder, steps, builder.scalar(std::int64_t{1})), query_count});
  return builder.op("LessOrEqual", {positions(builder, key_count),
                                    builder.op("Where", {is_last, key_count, plus(builder, steps, past_count)})});
}

/// Replaces the node's first output, and returns the present key and value if the node has a use for them.
/// `is_square` says that there are sure to be as many new keys as queries.
std::vector<Tensor> attend(const Builder& builder, kit::Node node, const Operands& operands, bool is_square) {
  std::vector<Tensor> inputs = operands.projections;
  for (Tensor& projection : inputs) {
    projection = split_heads(builder, projection, head_count(node, "num_heads"));
  }
  const Tensor past_count = operands.past_key ? size_of(builder, operands.past_key, 2) : Tensor();
  const Tensor key_count = plus(builder, size_of(builder, inputs[1], 2), past_count);
  // The mask is float32 whatever the operands are, since float16 would make a huge filter value infinite.
  const float filter = node.real("mask_filter_value");
  const Tensor zero = builder.scalar(0.0F);
  Tensor mask;
  if (operands.padding) {
    mask =
        builder.op("Where", {unpadded_keys(builder, node, operands.padding, key_count), zero, builder.scalar(filter)});
  }
  // ONNX Runtime gives later keys the lowest float, which differs from hiding them if the padding is as low.
  const bool is_causal = node.flag("unidirectional") && is_square && (!mask || filter > lowest_float);
  if (node.flag("unidirectional") && !is_causal) {
    const Tensor is_seen = unidirectional_keys(builder, size_of(builder, inputs[0], 2), past_count, key_count);
    mask = builder.op("Where", {is_seen, mask ? mask : zero, builder.scalar(lowest_float)});
  }
  if (operands.bias) {
    // The Reshape refuses a bias that is too short, which the standard operator would pad.
    const Tensor shape =
        builder.op("Concat", {builder.op("Shape", {operands.bias}, {{"end", -1}}), unsqueeze(builder, key_count, {0})},
                   {{"axis", 0}});
    const Tensor bias = builder.op("Reshape", {operands.bias, shape}, {{"allowzero", 1}});
    mask = mask ? builder.op("Add", {builder.cast(bias, DType::float32), mask}) : bias;
  }
  inputs.insert(inputs.end(), {mask, operands.past_key, operands.past_value});
  const std::vector<Tensor> results =
      builder.node("", "Attention", inputs, with_scale(node, {"is_causal", is_causal ? 1 : 0}),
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
  const std::vector<Tensor> present = attend(builder, node, operands, true);
  if (node.output(1)) {
    const std::vector<Tensor> halves{unsqueeze(builder, present[0], {0}), unsqueeze(builder, present[1], {0})};
    builder.replace(node.output(1), builder.op("Concat", halves, {{"axis", 0}}));
  }
}

void decompose_multi_head_attention(const Builder& builder, kit::Node node) {
  decline_inputs(node, {{8, "past_sequence_length"}, {9, "cache_indirection"}});
  if (node.output(3)) {
    kit::unsupported("the output qk is not supported");
  }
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
  const bool is_square = known_rank("the query", node.input(0)) == 3 && known_rank("the key", node.input(1)) >= 3 &&
                         node.same_size(node.input(0), 1, node.input(1), -2);
  const std::vector<Tensor> present = attend(builder, node, operands, is_square);
  for (std::size_t index = 0; index < present.size(); ++index) {
    builder.replace(node.output(index + 1), present[index]);
  }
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
                                 "cache_indirection?: int32 -> output: T, present_key?: T, present_value?: T, "
                                 "qk?: T where T: float")
                   .decomposition(decompose_multi_head_attention));
}

}  // namespace tenon::ort_contrib
