// ONNX Runtime's GroupQueryAttention: one job takes its new tokens, and a method of attention does the rest.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "attention/problem.hpp"
#include "attention/token_job.hpp"
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/copies.hpp"
#include "tenon/kit/append.hpp"

namespace tenon::cuda {
namespace grouped {
namespace {

/// The key and the value follow the query, the past ones follow those, and the presents follow the result.
constexpr std::size_t past_key = 3;
constexpr std::size_t seqlens_k = 5;
constexpr std::size_t total_length = 6;
constexpr std::size_t cos_cache = 7;
constexpr std::size_t sin_cache = 8;
constexpr std::size_t position_ids = 9;
constexpr std::size_t attention_bias = 10;
constexpr std::size_t head_sink = 11;
constexpr std::size_t q_norm_weight = 14;
constexpr std::size_t query_seqlens = 16;

constexpr std::array cached_parts{TokenJob::keys, TokenJob::values};
constexpr std::size_t past_of(int part) { return past_key + part - TokenJob::keys; }

/// The plugin's decomposition computes the forms in which an operand is empty or broadcasts.
void require_shape(kit::Tensor operand, const Integers& shape) {
  if (operand && (shape.size() == 1 ? operand.count() != shape[0] : !std::ranges::equal(operand.shape(), shape))) {
    kit::unsupported("an operand has an unusual shape");
  }
}

class PreparedGroupQuery final : public kit::Prepared {
 public:
  explicit PreparedGroupQuery(const kit::Preparation& node) {
    const std::int64_t heads = node.integer("num_heads");
    if (node.output().count() == 0 || node.output(TokenJob::keys).count() == 0) {
      kit::unsupported("an operand is empty");
    }
    AttentionProblem problem{.result = split_heads(view_of(node.output().shape()), heads),
                             .value_type = node.output().dtype()};
    job_.past_length = node.input(past_key) ? node.input(past_key).size(2) : 0;
    problem.query = find_tokens(node, problem.result);
    problem.key = plan_cache(node, TokenJob::keys);
    problem.value = plan_cache(node, TokenJob::values);
    problem.may_be_sparse = problem.keys() == job_.past_length;
    problem.scoring = scoring_of(node, problem);
    plan_rotation(node, problem);

    ScratchParts scratch;
    TokenPart& queries = job_.parts[TokenJob::queries];
    if (job_.rotation.pairs > 0 || node.input(q_norm_weight)) {
      changed_queries_ = scratch.add(node.output().byte_size());
      problem.query = problem.result;
      queries.to = places_of(problem.query);
    } else {
      queries.heads = 0;
    }
    job_.lengths = problem.scoring.lengths;
    job_.all_heads = Divisor(queries.heads + 2 * problem.groups());
    job_.steps = Divisor(problem.queries() + problem.keys() - job_.past_length);
    job_.count = problem.batch() * job_.steps.size() * job_.all_heads.size();
    attend_ = plan_attention(node, problem, scratch);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    TokenJob job = bound_to(call);
    for (std::size_t cache = 0; cache < appends_.size(); ++cache) {
      TokenPart& part = job.parts[cached_parts[cache]];
      if (!appends_[cache].is_in_place(call)) {
        pasts_[cache].run(call);
      } else if (job.past_length > 0) {
        const std::int64_t runs = call.output().size(0) * part.heads * part.tokens;
        const kit::Append::Journal lent = appends_[cache].journal(call, runs, byte_size(part.target.dtype, job.length));
        part.journal = {reinterpret_cast<std::byte*>(lent.records), lent.record_bytes, lent.stamp};
      }
    }
    launch_teams(call, job, team_for(job));
    const TokenPart& queries = job.parts[TokenJob::queries];
    attend_(call, {.query = changed_queries_ ? Source{queries.target.data, queries.target.dtype} : queries.fresh,
                   .key = source_of(call.output(TokenJob::keys)),
                   .value = source_of(call.output(TokenJob::values)),
                   .result = target_of(call.output()),
                   .mask = source_of(call.input(attention_bias)),
                   .lengths = job.lengths.lengths,
                   .query_lengths = job.lengths.query_lengths,
                   .sinks = source_of(call.input(head_sink))});
  }

 private:
  /// The three parts lie side by side in the query if there is no key. Gives the queries.
  kit::StridedView find_tokens(const kit::Preparation& node, const kit::StridedView& result) {
    const std::int64_t features = job_.length = result.shape[3];
    const bool is_packed = !node.input(TokenJob::keys);
    // A layer that reads the cache of another has no new keys.
    const std::int64_t new_keys = is_packed || node.input(TokenJob::keys).size(1) > 0 ? result.shape[2] : 0;
    std::array<kit::StridedView, TokenJob::part_count> views;
    std::int64_t start = 0;
    for (int part = 0; part < TokenJob::part_count; ++part) {
      const bool is_query = part == TokenJob::queries;
      const char* own_epsilon = is_query ? "q_norm_epsilon" : "k_norm_epsilon";
      const std::int64_t heads = node.integer(is_query ? "num_heads" : "kv_num_heads");
      const Integers shape{result.shape[0], is_query ? result.shape[2] : new_keys, heads * features};
      require_shape(is_packed ? kit::Tensor() : node.input(part), shape);
      views[part] =
          split_heads(is_packed ? view_of(node.input(0).shape()).sliced(2, start, shape[2]) : view_of(shape), heads);
      start += shape[2];
      job_.parts[part] = {.heads = heads,
                          .tokens = shape[1],
                          .epsilon = node.real(node.has(own_epsilon) ? own_epsilon : "qk_norm_epsilon"),
                          .from = places_of(views[part])};
    }
    require_shape(is_packed ? node.input(0) : kit::Tensor(), {result.shape[0], result.shape[2], start});
    require_shape(node.input(q_norm_weight), {features});
    require_shape(node.input(q_norm_weight + 1), {features});
    return views[TokenJob::queries];
  }

  /// Gives the present.
  kit::StridedView plan_cache(const kit::Preparation& node, int part) {
    const kit::Tensor output = node.output(part);
    Integers shape{node.output().size(0), job_.parts[part].heads, node.output(TokenJob::keys).size(2), job_.length};
    require_shape(output, shape);
    if (job_.parts[part].tokens > shape[2]) {
      kit::unsupported("the cache is shorter than the new tokens");
    }
    kit::StridedView present = view_of(shape);
    if (node.input(past_of(part))) {
      shape[2] = job_.past_length;
      require_shape(node.input(past_of(part)), shape);
      const kit::Append& append = appends_.emplace_back(node, part, past_of(part), 2);
      present = append.present();
      pasts_.emplace_back().add(output.dtype(), past_of(part), append.past(), part, present.sliced(2, 0, shape[2]));
    }
    job_.parts[part].to = places_of(present);
    return present;
  }

  Scoring scoring_of(const kit::Preparation& node, const AttentionProblem& problem) const {
    require_shape(node.input(seqlens_k), {problem.batch()});
    require_shape(node.input(query_seqlens), {problem.batch()});
    require_shape(node.input(head_sink), {problem.heads()});
    const float scale = node.real("scale");
    const std::int64_t latest_start = std::min(job_.past_length, problem.keys() - job_.parts[TokenJob::keys].tokens);
    Scoring scoring{.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(problem.depth())),
                    .cap = node.real("softcap"),
                    .has_sinks = node.input(head_sink) || node.integer("smooth_softmax") == 1,
                    .dtype = problem.value_type,
                    .lengths = {SampleLengths::Kind::last_positions, problem.queries(), problem.keys(), latest_start}};
    if (const std::int64_t window = node.integer("local_window_size"); window > 0) {
      scoring.window.left = std::min(window - 1, scoring.window.left);
    }
    scoring.window.right = node.flag("causal") ? 0 : scoring.window.right;
    if (const kit::Tensor bias = node.input(attention_bias)) {
      const auto single_or = [&](int axis) {
        return bias.rank() == 4 && bias.size(axis) == 1 ? 1 : problem.result.shape[axis];
      };
      require_shape(bias, {single_or(0), single_or(1), single_or(2), bias.rank() == 4 ? bias.size(3) : 0});
      scoring.masking = Masking::add;
      scoring.mask_places = places_of(view_of(bias.shape()));
      scoring.window.mask_width = bias.size(3);
    }
    return scoring;
  }

  void plan_rotation(const kit::Preparation& node, const AttentionProblem& problem) {
    if (node.flag("do_rotary")) {
      const kit::Tensor table = node.input(cos_cache);
      job_.rotation = {table.size(-1), table.size(0), node.flag("rotary_interleaved")};
      require_shape(table, {table.size(0), std::min(table.size(-1), problem.depth() / 2)});
      require_shape(node.input(sin_cache), {table.size(0), table.size(1)});
      require_shape(node.input(position_ids), {problem.batch(), problem.queries()});
    }
    // The total is mostly a size, which would have to be uploaded for every call.
    reads_total_ = node.flag("do_rotary") && node.input(position_ids) && !node.input(query_seqlens);
    if (!reads_total_) {
      node.skip_input(total_length);
    }
  }

  TokenJob bound_to(const kit::Call& call) const {
    TokenJob job = job_;
    for (int part = 0; part < TokenJob::part_count; ++part) {
      job.parts[part].fresh = source_of(call.input(call.input(TokenJob::keys) ? part : 0));
      job.parts[part].norm_weight = part != TokenJob::values ? source_of(call.input(q_norm_weight + part)) : Source{};
      job.parts[part].target = target_of(call.output(part));
    }
    job.parts[TokenJob::queries].target.data = changed_queries_ ? changed_queries_->in(call) : nullptr;
    job.lengths.lengths = source_of(call.input(seqlens_k));
    job.lengths.query_lengths = source_of(call.input(query_seqlens));
    job.rotation.cosines = source_of(call.input(cos_cache));
    job.rotation.sines = source_of(call.input(sin_cache));
    job.rotation.position_ids = source_of(call.input(position_ids));
    job.rotation.total = reads_total_ ? source_of(call.input(total_length)) : Source{};
    job.fault = fault_of(call);
    return job;
  }

  TokenJob job_{};
  bool reads_total_ = false;
  /// Those of the keys and of the values, if there is a past.
  std::vector<kit::Append> appends_;
  std::vector<Copies> pasts_;
  std::optional<ScratchPart<>> changed_queries_;
  QueueAttention attend_;
};

kit::Refusal refuse(kit::Node node) {
  const auto has_all = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return node.has(name); });
  };
  if (!has_all({"causal", "qk_norm_epsilon", "sliding_window_cache"})) {
    return "it is not the operator of the plugin ort-contrib";
  }
  if (node.flag("sliding_window_cache") || !node.output(TokenJob::keys) || !node.output(TokenJob::values)) {
    return "it evicts from its caches, or does not give them";
  }
  for (int part = 0; part < TokenJob::part_count; ++part) {
    if (node.input(part) && node.input(part).rank() != 3) {
      return "its query, key and value must have rank 3";
    }
  }
  return require_floating(node);
}

}  // namespace
}  // namespace grouped

void add_group_query_attention_kernel(kit::Registry& registry) {
  const auto prepare = [](const kit::Preparation& node) { return std::make_unique<grouped::PreparedGroupQuery>(node); };
  registry.kernel(contrib_on_cuda("GroupQueryAttention"), {.supports = grouped::refuse, .prepare = prepare});
}

}  // namespace tenon::cuda
