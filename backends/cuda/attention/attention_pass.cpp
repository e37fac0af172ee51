// Fuses the attention that the kit's matcher finds, with its transposes and at most one mask.
#include <optional>
#include <utility>

#include "attention/attention.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "tenon/kit/attention.hpp"

namespace tenon::cuda {
namespace {

/// Nothing if the scores change after their mask, which the job cannot express.
std::optional<Scoring> scoring_of(const kit::AttentionPattern& pattern) {
  Scoring scoring{.scale = pattern.scale, .is_spelled_out = true, .zeroes_nan = pattern.zeroes_nan};
  for (const kit::ScoreStep& step : pattern.steps) {
    scoring.filler = step.number;
    switch (step.kind) {
      case kit::ScoreStep::Kind::scale: return std::nullopt;
      case kit::ScoreStep::Kind::add: scoring.masking = Masking::add; break;
      case kit::ScoreStep::Kind::fill_where: scoring.masking = Masking::fill_where; break;
      case kit::ScoreStep::Kind::fill_unless: scoring.masking = Masking::fill_unless; break;
    }
  }
  return scoring;
}

std::unique_ptr<kit::Prepared> prepare_spelled_out(const kit::AttentionPattern& pattern, const Scoring& scoring,
                                                   const kit::Preparation& node) {
  const auto view = [&](const kit::AttentionOperand& operand) {
    return view_of(node.input(operand.input).shape()).permuted(operand.order);
  };
  const std::size_t mask = pattern.steps.empty() ? node.input_count() : pattern.steps.front().mask_input;
  const AttentionJob job =
      plan_attention({.query = view(pattern.query),
                      .key = view(pattern.key),
                      .value = view(pattern.value),
                      .mask = node.input(mask) ? view_of(node.input(mask).shape()) : kit::StridedView(),
                      .result = view_of(node.output().shape()).permuted(pattern.result_order)},
                     scoring);
  return kit::prepared([job, pattern, mask](const kit::Call& call) {
    AttentionJob bound = job;
    bound.queries = source_of(call.input(pattern.query.input));
    bound.keys = source_of(call.input(pattern.key.input));
    bound.values = source_of(call.input(pattern.value.input));
    bound.mask = source_of(call.input(mask));
    bound.result = target_of(call.output());
    launch_attention(call, bound);
  });
}

}  // namespace

void fuse_attention(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    std::optional<kit::AttentionMatch> match = kit::match_attention(graph, node, {.most_masks = 1});
    const std::optional<Scoring> scoring = match ? scoring_of(match->pattern) : std::nullopt;
    if (match && scoring) {
      match->fusion.steps.prepare = [pattern = match->pattern, scoring = *scoring](const kit::Preparation& fused) {
        return prepare_spelled_out(pattern, scoring, fused);
      };
      graph.fuse(std::move(match->fusion));
    }
  });
}

}  // namespace tenon::cuda
