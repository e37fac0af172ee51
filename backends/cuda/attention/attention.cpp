// Finds the heads of attention's operands, appends to its KV caches, and has a method compute it.
#include "attention/attention.hpp"

#include <algorithm>
#include <utility>

#include "attention/problem.hpp"
#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"
#include "tenon/kit/append.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cuda {
namespace {

enum AttentionInput : std::size_t {
  query_input,
  key_input,
  value_input,
  mask_input,
  past_key_input,
  past_value_input,
  key_counts_input
};
enum AttentionOutput : std::size_t { present_key_output = 1, present_value_output, scores_output };

/// Repeats the operands that broadcast. Declines what only separate matmuls can compute.
void line_up(AttentionProblem& problem) {
  const std::int64_t groups = std::max(problem.key.shape[1], problem.value.shape[1]);
  const auto is_grouped = [&](const kit::StridedView& view) { return view.shape[1] == groups || view.shape[1] == 1; };
  if (problem.query.shape[2] != problem.queries() || problem.value.shape[2] != problem.keys() ||
      !is_grouped(problem.key) || !is_grouped(problem.value) || problem.heads() % groups != 0) {
    kit::unsupported("the queries, keys, values and mask broadcast against each other");
  }
  const auto repeat = [&](kit::StridedView& view, std::int64_t heads) {
    view = view.broadcast(Integers{problem.batch(), heads, view.shape[2], view.shape[3]});
  };
  repeat(problem.query, problem.heads());
  repeat(problem.key, groups);
  repeat(problem.value, groups);
}

Masking masking_of(kit::ScoreStep::Kind kind) {
  if (kind == kit::ScoreStep::Kind::add) {
    return Masking::add;
  }
  return kind == kit::ScoreStep::Kind::fill_where ? Masking::fill_where : Masking::fill_unless;
}

class PreparedAttention final : public kit::Prepared {
 public:
  PreparedAttention(const kit::Preparation& node, const kit::AttentionPattern& pattern) : pattern_(pattern) {
    const kit::Node first = kit::member_of(node, 0);
    const bool is_operator = first.is("Attention");
    const std::int64_t heads = is_operator ? first.integer("q_num_heads") : 0;
    const std::int64_t groups = is_operator ? first.integer("kv_num_heads") : 0;
    AttentionProblem problem{.query = fresh_heads(node, pattern.query, heads, false),
                             .key = attended_heads(node, pattern.key, groups),
                             .value = attended_heads(node, pattern.value, groups),
                             .result = heads_of(view_of(node.output().shape()), pattern.result_order, heads),
                             .value_type = node.input(pattern.value.input).dtype(),
                             .may_be_sparse = pattern.key_counts_input.has_value()};
    if (node.output().count() == 0) {
      return;
    }
    line_up(problem);
    problem.scoring = scoring_of(node, problem);
    ScratchParts scratch;
    attend_ = plan_attention(node, problem, scratch);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const bool keeps_pasts =
        std::ranges::all_of(appends_, [&](const kit::Append& append) { return append.is_in_place(call); });
    (keeps_pasts ? new_entries_ : all_entries_).run(call);
    if (!attend_) {
      return;
    }
    const auto elements_of = [&](const kit::AttentionOperand& operand) {
      return source_of(operand.cache ? call.output(operand.cache->present_output) : call.input(operand.input));
    };
    attend_(call, {.query = elements_of(pattern_.query),
                   .key = elements_of(pattern_.key),
                   .value = elements_of(pattern_.value),
                   .result = target_of(call.output()),
                   .mask = pattern_.steps.empty() ? Source{} : source_of(call.input(pattern_.steps[0].mask_input)),
                   .lengths = source_of(call.input(pattern_.key_counts_input.value_or(call.input_count())))});
  }

 private:
  /// `count` is the number of heads that an operator's operand of rank 3 has side by side, and otherwise 0.
  static kit::StridedView heads_of(const kit::StridedView& stored, kit::Sizes order, std::int64_t count) {
    if (count > 0 && stored.shape.size() == 3) {
      return split_heads(stored, count);
    }
    return as_heads(order.empty() ? stored : stored.permuted(order));
  }

  kit::StridedView fresh_heads(const kit::Preparation& node, const kit::AttentionOperand& operand, std::int64_t count,
                               bool may_be_cache) const {
    if (operand.part) {
      return heads_of(operand.part->view_in(node), operand.order, count);
    }
    // Another node may have appended to it.
    const kit::Tensor input = node.input(operand.input);
    const bool takes_capacity = may_be_cache && input.rank() == 4 && pattern_.readers_of(operand.input) == 1;
    return heads_of(takes_capacity ? kit::accept_capacity(node, operand.input) : view_of(input.shape()), operand.order,
                    count);
  }

  /// The keys or the values that the queries see: with a cache, its present.
  kit::StridedView attended_heads(const kit::Preparation& node, const kit::AttentionOperand& operand,
                                  std::int64_t count) {
    kit::StridedView fresh = fresh_heads(node, operand, count, !operand.cache);
    if (!operand.cache) {
      return fresh;
    }
    const auto [past_input, output] = *operand.cache;
    const DType dtype = node.output(output).dtype();
    kit::StridedView present = as_heads(view_of(node.output(output).shape()));
    if (node.input(past_input)) {
      if (pattern_.readers_of(past_input) > 1) {
        kit::unsupported("a past is also another operand");
      }
      const kit::Append& append = appends_.emplace_back(node, output, past_input, -2);
      const kit::StridedView past = as_heads(append.past());
      present = as_heads(append.present());
      all_entries_.add(dtype, past_input, past, output, present.sliced(2, 0, past.shape[2]));
    }
    const kit::StridedView end = present.sliced(2, present.shape[2] - fresh.shape[2], fresh.shape[2]);
    all_entries_.add(dtype, operand.input, fresh, output, end);
    new_entries_.add(dtype, operand.input, fresh, output, end);
    return present;
  }

  Scoring scoring_of(const kit::Preparation& node, const AttentionProblem& problem) const {
    const kit::Node first = kit::member_of(node, 0);
    Scoring scoring{.scale = pattern_.scale,
                    .is_spelled_out = !first.is("Attention") || first.has("spelled_out"),
                    .zeroes_nan = pattern_.zeroes_nan,
                    .dtype = node.output().dtype()};
    if (first.is("Attention")) {
      const auto depth = static_cast<float>(std::max<std::int64_t>(problem.depth(), 1));
      scoring.scale *= first.has("scale") ? first.real("scale") : 1 / std::sqrt(depth);
      scoring.cap = first.real("softcap");
      scoring.window = kit::AttentionWindow::of(first);
    }
    scoring.lengths = {pattern_.key_counts_input ? SampleLengths::Kind::key_counts : SampleLengths::Kind::fixed,
                       problem.queries(), problem.keys(), scoring.window.past_keys};
    for (const kit::ScoreStep& step : pattern_.steps) {
      scoring.masking = masking_of(step.kind);
      scoring.filler = step.number;
      scoring.mask_places = places_of(as_heads(view_of(node.input(step.mask_input).shape())));
    }
    return scoring;
  }

  kit::AttentionPattern pattern_;
  std::vector<kit::Append> appends_;
  /// The copies into the presents, with and without those of the pasts.
  Copies all_entries_;
  Copies new_entries_;
  /// Null if the result is empty.
  QueueAttention attend_;
};

kit::AttentionPattern pattern_of_operator(kit::Node node) {
  const auto cached = [&](std::size_t input, kit::KvCache cache) {
    return kit::AttentionOperand{input, {}, node.output(cache.present_output) ? std::optional(cache) : std::nullopt};
  };
  kit::AttentionPattern pattern{.query = {query_input},
                                .key = cached(key_input, {past_key_input, present_key_output}),
                                .value = cached(value_input, {past_value_input, present_value_output})};
  if (const kit::Tensor mask = node.input(mask_input)) {
    pattern.steps = {kit::ScoreStep::of_operator_mask(mask, mask_input)};
  }
  pattern.key_counts_input = node.input(key_counts_input) ? std::optional(key_counts_input) : std::nullopt;
  return pattern;
}

}  // namespace

kit::Refusal refuse_attention(kit::Node node) {
  for (const std::size_t input : {query_input, value_input, mask_input}) {
    const kit::Tensor operand = node.input(input);
    if (operand && !is_floating(operand.dtype()) && operand.dtype() != DType::boolean) {
      return kit::message("no attention on ", operand.dtype());
    }
  }
  if (node.input(past_key_input) && (!node.output(present_key_output) || !node.output(present_value_output))) {
    return "it has a past cache and no present one";
  }
  return node.output(scores_output) ? "the kernel never stores the scores" : "";
}

std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, const kit::AttentionPattern& pattern) {
  return std::make_unique<PreparedAttention>(node, pattern);
}

void add_attention_kernel(kit::Registry& registry) {
  const auto prepare = [](const kit::Preparation& node) { return prepare_attention(node, pattern_of_operator(node)); };
  registry.kernel(on_cuda("Attention", 2), {.supports = refuse_attention, .prepare = prepare});
}

}  // namespace tenon::cuda
