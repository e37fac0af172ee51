// The standard Attention operator, in the forms that do not ask for the scores.
#include <cmath>
#include <limits>

#include "layouts/widened.hpp"
#include "ops/attention/attention.hpp"

namespace tenon::cpu {
namespace {

enum AttentionInput : std::uint8_t { query, key, value, mask, past_key, past_value, key_lengths };
enum AttentionOutput : std::uint8_t { result, present_key, present_value, scores };

kit::Refusal refuse_attention(kit::Node node) {
  if (node.output(scores)) {
    return "does not give qk_matmul_output";
  }
  if (static_cast<bool>(node.input(past_key)) != static_cast<bool>(node.output(present_key)) ||
      static_cast<bool>(node.input(past_value)) != static_cast<bool>(node.output(present_value))) {
    return "takes past and present keys and values only together";
  }
  if (node.has("softmax_precision") && node.integer("softmax_precision") != TENON_FLOAT32) {
    return "computes the softmax in float32 only";
  }
  const kit::Tensor bias = node.input(mask);
  if (!is_float32_or_16(node.input(value).dtype()) ||
      (bias && !is_float32_or_16(bias.dtype()) && bias.dtype() != DType::boolean)) {
    return "takes values of float32 or float16, and a mask of those or of booleans";
  }
  return refuse_unless_float(node);
}

/// A tensor of rank 3 holds its heads side by side on its last axis.
Heads heads_of(kit::Node node, kit::Tensor tensor, std::size_t input, const char* head_count) {
  const std::int64_t heads = tensor.rank() == 4 ? tensor.size(1) : node.integer(head_count);
  const std::int64_t positions = tensor.size(-2);
  const std::int64_t features = tensor.rank() == 4 ? tensor.size(3) : tensor.size(2) / heads;
  const std::int64_t batch_stride = heads * positions * features;
  return {input,
          {tensor.size(0), heads, positions, features},
          tensor.rank() == 4 ? HeadAxes{batch_stride, positions * features, features, 1}
                             : HeadAxes{batch_stride, features, heads * features, 1}};
}

KeysOrValues keys_or_values(kit::Node node, AttentionInput fresh, AttentionInput past, AttentionOutput present) {
  return {heads_of(node, node.input(fresh), fresh, "kv_num_heads"),
          node.input(past) ? std::optional(kit::KvCache{past, present}) : std::nullopt};
}

std::unique_ptr<kit::Prepared> prepare_attention_operator(const kit::Preparation& node) {
  const Heads output = heads_of(node, node.output(), result, "q_num_heads");
  Attention attention{
      .query = heads_of(node, node.input(query), query, "q_num_heads"),
      .key = keys_or_values(node, key, past_key, present_key),
      .value = keys_or_values(node, value, past_value, present_value),
      .result_shape = output.shape,
      .result_strides = output.strides,
      .softcap = node.real("softcap"),
      .window = kit::AttentionWindow::of(node),
      .key_counts_input = node.input(key_lengths) ? std::optional<std::size_t>(key_lengths) : std::nullopt,
      .is_spelled_out = node.has("spelled_out"),
  };
  attention.scale =
      node.has("scale") ? node.real("scale") : 1 / std::sqrt(static_cast<float>(attention.query.shape[3]));
  if (const kit::Tensor bias = node.input(mask)) {
    const auto kind = bias.dtype() == DType::boolean ? kit::ScoreStep::Kind::fill_unless : kit::ScoreStep::Kind::add;
    attention.steps.push_back({kind, -std::numeric_limits<float>::infinity(), mask});
  }
  return prepare_attention(node, std::move(attention));
}

}  // namespace

void add_attention_kernel(kit::Registry& registry) {
  registry.kernel({"", "Attention", 2}, {.supports = refuse_attention, .prepare = prepare_attention_operator});
}

}  // namespace tenon::cpu
