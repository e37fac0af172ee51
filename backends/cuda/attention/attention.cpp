// Chooses the tiles of attention, and serves the Attention operator.
#include "attention/attention.hpp"

#include <algorithm>
#include <utility>

#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

std::int64_t rows_of(const kit::StridedView& view) { return view.shape[view.shape.size() - 2]; }

Places places_of(const kit::StridedView& view, const kit::StridedView& result, std::int64_t rows,
                 std::int64_t columns) {
  Integers shape = result.shape;
  const std::size_t stack = shape.size() - 2;
  shape[stack] = rows;
  shape[stack + 1] = columns;
  const kit::StridedView wide = view.broadcast(shape);
  return {indexer_of(wide.axes(0, stack)), wide.strides[stack], wide.strides[stack + 1]};
}

/// Tiles of many queries read the keys less often, but at batch 1 it takes small ones to fill the device.
void choose_tiles(AttentionJob& job, std::int64_t heads) {
  constexpr std::int64_t enough_teams = 512;
  constexpr int fewest_keys = 8;
  const std::int64_t query_tile = heads * job.query_count >= 16 * enough_teams ? 16 : 8;
  job.query_tile = static_cast<int>(std::min(query_tile, job.query_count));
  job.key_tile = 256;
  while (job.shared().end > TeamSize::most_shared_floats) {
    if (job.key_tile == fewest_keys && job.query_tile == 1) {
      kit::unsupported("heads of ", job.depth, " and ", job.value_depth, " features do not fit in shared memory");
    }
    (job.key_tile > fewest_keys ? job.key_tile : job.query_tile) /= 2;
  }
  job.count = heads * ((job.query_count + job.query_tile - 1) / job.query_tile);
}

/// The positions of the operator's operands. The caches of keys and values are neighbours, as those are.
enum Input : std::size_t { query_input, key_input, value_input, mask_input, past_key_input, key_counts_input = 6 };
constexpr std::size_t past_of(std::size_t input) { return input - key_input + past_key_input; }
constexpr std::size_t scores_output = 3;

/// [batch, heads, positions, features], from that or from [batch, positions, heads * features].
kit::StridedView heads_of(kit::Tensor tensor, std::int64_t heads) {
  if (tensor.rank() == 4) {
    return view_of(tensor.shape());
  }
  return view_of(Integers{tensor.size(0), tensor.size(1), heads, tensor.size(2) / heads})
      .permuted(Integers{0, 2, 1, 3});
}

/// Splits the heads into `groups` that each share a head of keys and values. A single head serves them all.
kit::StridedView grouped(kit::StridedView view, std::int64_t groups) {
  const std::int64_t outer = view.shape[1] == 1 ? 1 : groups;
  view.shape[1] /= outer;
  view.strides.insert(view.strides.begin() + 1, view.strides[1] * view.shape[1]);
  view.shape.insert(view.shape.begin() + 1, outer);
  return view;
}

/// Plans the present cache of keys or values, if there is one, and gives what the queries attend to.
kit::StridedView extend_cache(kit::Node node, std::size_t input, Copies& copies) {
  kit::StridedView fresh = heads_of(node.input(input), node.integer("kv_num_heads"));
  const kit::Tensor present = node.output(input);
  if (!present) {
    return fresh;
  }
  kit::StridedView whole = view_of(present.shape());
  std::int64_t offset = 0;
  if (const kit::Tensor past = node.input(past_of(input))) {
    const kit::StridedView old = view_of(past.shape());
    copies.add(present.dtype(), past_of(input), old, input, {old.shape, whole.strides});
    offset = past.size(2) * whole.strides[2];
  }
  copies.add(present.dtype(), input, fresh, input, {fresh.shape, whole.strides, offset});
  return whole;
}

kit::Refusal refuse_attention(kit::Node node) {
  for (const std::size_t input : {query_input, value_input, mask_input}) {
    const kit::Tensor operand = node.input(input);
    if (operand && !is_floating(operand.dtype()) && operand.dtype() != DType::boolean) {
      return kit::message("no attention on ", operand.dtype());
    }
  }
  if (node.input(past_key_input) && (!node.output(key_input) || !node.output(value_input))) {
    return "it has a past cache and no present one";
  }
  return node.output(scores_output) ? "the kernel never stores the scores" : "";
}

std::unique_ptr<kit::Prepared> prepare_attention_operator(const kit::Preparation& node) {
  const std::int64_t heads = node.integer("q_num_heads");
  const std::int64_t groups = node.integer("kv_num_heads");
  Copies copies;
  AttentionViews views{.query = grouped(heads_of(node.input(query_input), heads), groups),
                       .key = grouped(extend_cache(node, key_input, copies), groups),
                       .value = grouped(extend_cache(node, value_input, copies), groups),
                       .result = grouped(heads_of(node.output(), heads), groups)};
  if (node.output().count() == 0) {
    return kit::prepared([copies = std::move(copies)](const kit::Call& call) { copies.run(call); });
  }
  const auto depth = static_cast<float>(std::max<std::int64_t>(views.query.shape.back(), 1));
  Scoring scoring{.scale = node.has("scale") ? node.real("scale") : 1 / std::sqrt(depth),
                  .cap = node.real("softcap"),
                  .is_spelled_out = node.has("spelled_out")};
  if (const kit::Tensor mask = node.input(mask_input)) {
    Integers shape(4 - mask.rank(), 1);
    shape.insert(shape.end(), mask.shape().begin(), mask.shape().end());
    views.mask = grouped(view_of(shape), groups);
    scoring.masking = mask.dtype() == DType::boolean ? Masking::fill_unless : Masking::add;
  }
  AttentionJob job = plan_attention(views, scoring);
  job.window = kit::AttentionWindow::of(node);
  job.heads_per_sample = heads;
  return kit::prepared([job, copies = std::move(copies)](const kit::Call& call) {
    copies.run(call);
    const auto attended = [&](std::size_t input) {
      return call.output(input) ? call.output(input) : call.input(input);
    };
    AttentionJob bound = job;
    bound.queries = source_of(call.input(query_input));
    bound.keys = source_of(attended(key_input));
    bound.values = source_of(attended(value_input));
    bound.mask = source_of(call.input(mask_input));
    bound.key_counts = kit::cuda::address<std::int64_t>(call.input(key_counts_input));
    bound.result = target_of(call.output());
    bound.fault = fault_of(call);
    launch_attention(call, bound);
  });
}

}  // namespace

AttentionJob plan_attention(const AttentionViews& views, const Scoring& scoring) {
  const std::int64_t queries = rows_of(views.result);
  const std::int64_t keys = rows_of(views.key);
  const std::int64_t depth = views.query.shape.back();
  const std::int64_t value_depth = views.result.shape.back();
  if (rows_of(views.query) != queries || rows_of(views.value) != keys) {
    kit::unsupported("the mask has more queries or keys than the scores");
  }
  if (std::max(depth, value_depth) > TeamSize::most_shared_floats) {
    kit::unsupported("heads of ", std::max(depth, value_depth), " features do not fit in shared memory");
  }
  AttentionJob job{.query_count = queries,
                   .key_count = keys,
                   .depth = static_cast<int>(depth),
                   .value_depth = static_cast<int>(value_depth),
                   .scoring = scoring,
                   .query_places = places_of(views.query, views.result, queries, depth),
                   .key_places = places_of(views.key, views.result, keys, depth),
                   .value_places = places_of(views.value, views.result, keys, value_depth),
                   .mask_places = places_of(views.mask, views.result, queries, keys),
                   .result_places = places_of(views.result, views.result, queries, value_depth)};
  choose_tiles(job, kit::product(views.result.shape) / (queries * value_depth));
  return job;
}

void launch_attention(const kit::Call& call, const AttentionJob& job) {
  launch_teams(call, job, {AttentionJob::most_lanes, job.shared().end});
}

void add_attention_kernel(kit::Registry& registry) {
  registry.kernel({"", "Attention", 2, kit::cuda::device_kind},
                  {.supports = refuse_attention, .prepare = prepare_attention_operator});
}

}  // namespace tenon::cuda
