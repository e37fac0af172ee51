// The standard Attention operator, in the forms that do not ask for the scores.
#include "layouts/widened.hpp"
#include "ops/attention/attention.hpp"
#include "ops/matmul_choice.hpp"

namespace tenon::cpu {
namespace {

enum AttentionInput : std::uint8_t { query, key, value, mask, past_key, past_value, key_lengths };
enum AttentionOutput : std::uint8_t { result, present_key, present_value, scores };

kit::AttentionPattern operator_pattern(kit::Node node) {
  kit::AttentionPattern pattern{{query}, {key}, {value}};
  if (node.input(past_key)) {
    pattern.key.cache = {past_key, present_key};
    pattern.value.cache = {past_value, present_value};
  }
  if (node.input(mask)) {
    pattern.steps.push_back(kit::ScoreStep::of_operator_mask(node.input(mask), mask));
  }
  if (node.input(key_lengths)) {
    pattern.key_counts_input = key_lengths;
  }
  return pattern;
}

}  // namespace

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
    return "takes values of float32 or 16-bit floats, and a mask of those or of booleans";
  }
  return refuse_unless_float(node);
}

void add_attention_kernel(kit::Registry& registry) {
  kit::KernelSteps steps = steps_with_backend([](const kit::Preparation& node, const Backend& backend) {
    return prepare_attention(node, backend, operator_pattern(node));
  });
  steps.supports = refuse_attention;
  registry.kernel({"", "Attention", 2}, std::move(steps));
}

}  // namespace tenon::cpu
