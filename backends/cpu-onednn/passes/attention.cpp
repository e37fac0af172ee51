// Fuses the attention that the kit's matcher finds, with its transposes, repeated heads and KV caches.
#include <algorithm>
#include <utility>

#include "layouts/widened.hpp"
#include "ops/attention/attention.hpp"
#include "passes/passes.hpp"

namespace tenon::cpu {
namespace {

std::unique_ptr<kit::Prepared> prepare_spelled_out(const kit::AttentionPattern& pattern, const kit::Preparation& node) {
  if (!pattern.only_repeats_heads([&](std::size_t member) { return node.member(member); })) {
    kit::unsupported("an Expand does more than repeat heads");
  }
  const auto heads = [&](const kit::AttentionOperand& operand) {
    return Heads::of(node, operand.input, operand.order);
  };
  const kit::Sizes shape = node.output().shape();
  return prepare_attention(
      node, {.query = heads(pattern.query),
             .key = {heads(pattern.key), pattern.key.cache},
             .value = {heads(pattern.value), pattern.value.cache},
             .result_shape = as_head_axes(kit::permuted(shape, pattern.result_order), 1),
             .result_strides = as_head_axes(kit::permuted(kit::contiguous_strides(shape), pattern.result_order), 0),
             .scale = pattern.scale,
             .steps = pattern.steps,
             .is_spelled_out = true,
             .zeroes_nan = pattern.zeroes_nan});
}

/// Operands of lower rank are usually weights, which the matmul kernels pack once and attention would on each call.
bool has_one_rank(const kit::AttentionPattern& pattern) {
  const std::size_t rank = pattern.result_order.size();
  return rank <= 4 && pattern.query.order.size() == rank && pattern.key.order.size() == rank &&
         pattern.value.order.size() == rank;
}

}  // namespace

void fuse_attention(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (!node.is("Softmax") || !is_float32_or_16(node.output().dtype())) {
      return;
    }
    const auto fuses = [&](bool kv_caches) {
      std::optional<kit::AttentionMatch> match = kit::match_attention(
          graph, node, {.strided_features = false, .repeated_heads = true, .kv_caches = kv_caches});
      if (!match || !has_one_rank(match->pattern)) {
        return false;
      }
      match->fusion.steps.prepare = [pattern = std::move(match->pattern)](const kit::Preparation& fused) {
        return prepare_spelled_out(pattern, fused);
      };
      return graph.fuse(std::move(match->fusion)).empty();
    };
    // A float16 cache is cheaper to append to than to widen and round again.
    if (node.output().dtype() != DType::float32 || !fuses(true)) {
      fuses(false);
    }
  });
}

}  // namespace tenon::cpu
