// Fuses the attention that the kit's matcher finds, with its transposes, repeated heads, KV caches and one mask.
#include <algorithm>
#include <optional>
#include <utility>

#include "attention/attention.hpp"
#include "families.hpp"
#include "tenon/kit/attention.hpp"

namespace tenon::cuda {
namespace {

/// The scores may not change after their mask, and the keys and the values must have as many heads as each other.
bool is_expressible(const kit::AttentionPattern& pattern) {
  return pattern.result_order.size() <= 4 && pattern.repeats.size() != 1 &&
         std::ranges::count(pattern.steps, kit::ScoreStep::Kind::scale, &kit::ScoreStep::kind) == 0;
}

/// The host refuses a region with a cache from which the mask is computed, so smaller ones are tried too.
void fuse_largest_region(const kit::Graph& graph, kit::Node node) {
  for (int extras = 3; extras >= 0; --extras) {
    std::optional<kit::AttentionMatch> match = kit::match_attention(graph, node,
                                                                    {.most_masks = 1,
                                                                     .repeated_heads = extras > 0,
                                                                     .kv_caches = extras > 1,
                                                                     .packed_projections = extras > 2,
                                                                     .attention_operator = true});
    if (!match || match->fusion.members.size() == 1 || !is_expressible(match->pattern)) {
      continue;
    }
    match->fusion.steps.prepare = [pattern = match->pattern](const kit::Preparation& fused) {
      if (!pattern.only_repeats_heads([&](std::size_t member) { return fused.member(member); })) {
        kit::unsupported("an Expand does more than repeat heads");
      }
      return prepare_attention(fused, pattern);
    };
    if (graph.fuse(std::move(match->fusion)).empty()) {
      return;
    }
  }
}

}  // namespace

void fuse_attention(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (node.is("Softmax") || (node.is("Attention") && refuse_attention(node).empty())) {
      fuse_largest_region(graph, node);
    }
  });
}

}  // namespace tenon::cuda
