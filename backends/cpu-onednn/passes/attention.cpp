// Fuses the attention that the kit's matcher finds, with its transposes, repeated heads and KV caches.
#include "tenon/kit/attention.hpp"

#include <utility>

#include "layouts/widened.hpp"
#include "ops/attention/attention.hpp"
#include "ops/matmul_choice.hpp"
#include "passes/passes.hpp"
#include "passes/precision.hpp"

namespace tenon::cpu {
namespace {

/// Operands of lower rank are usually weights, which suit the matmul kernels better.
bool has_one_rank(const kit::AttentionPattern& pattern) {
  const std::size_t rank = pattern.result_order.size();
  return rank <= 4 && pattern.query.order.size() == rank && pattern.key.order.size() == rank &&
         pattern.value.order.size() == rank;
}

bool fuses_attention(const kit::Graph& graph, const Backend& backend, kit::Node node,
                     const kit::AttentionOptions& options) {
  std::optional<kit::AttentionMatch> match = kit::match_attention(graph, node, options);
  // The keys and the values must have as many heads as each other.
  if (!match || match->fusion.members.size() == 1 || !has_one_rank(match->pattern) ||
      match->pattern.repeats.size() == 1) {
    return false;
  }
  AttentionPrecision precision;
  if (const kit::Tensor result = match->fusion.outputs.front(); backend.may_use_bfloat16(result.dtype())) {
    precision = {decides_index(graph, result), is_only_multiplied_in_bfloat16(graph, backend, result)};
  }
  match->fusion.steps = steps_with_backend(
      [pattern = std::move(match->pattern), precision](const kit::Preparation& fused, const Backend& started) {
        if (!pattern.only_repeats_heads([&](std::size_t member) { return fused.member(member); })) {
          kit::unsupported("an Expand does more than repeat heads");
        }
        return prepare_attention(fused, started, pattern, precision);
      });
  return graph.fuse(std::move(match->fusion)).empty();
}

}  // namespace

void fuse_attention(const kit::Graph& graph, const Backend& backend) {
  graph.for_each_node([&](kit::Node node) {
    if (node.is("Attention") ? !refuse_attention(node).empty()
                             : !node.is("Softmax") || !is_float32_or_16(node.output().dtype())) {
      return;
    }
    // Each time that a region is refused, a smaller one is tried.
    kit::AttentionOptions options{.strided_features = false,
                                  .repeated_heads = true,
                                  .kv_caches = true,
                                  .packed_projections = true,
                                  .attention_operator = true};
    for (bool* const option : {&options.packed_projections, &options.kv_caches, &options.repeated_heads}) {
      if (fuses_attention(graph, backend, node, options)) {
        return;
      }
      *option = false;
    }
    fuses_attention(graph, backend, node, options);
  });
}

}  // namespace tenon::cpu
