// Divides attention into tasks.
#include "ops/attention/flash.hpp"

#include <algorithm>
#include <bit>

#include "gemm/blocks.hpp"
#include "ops/matmul_choice.hpp"

namespace tenon::cpu {
namespace {

/// Keys are split until there are about this many tasks, which is enough to balance the threads of a large machine.
constexpr std::int64_t enough_attention_tasks = 64;
/// Each part loads the queries and has its softmax merged, which fewer keys would not repay.
constexpr std::int64_t fewest_keys_in_part = 128;
constexpr std::int64_t fewest_keys_per_query = 8;

/// A decoding step waits for its keys and values, so no other arithmetic or instructions would make it faster.
std::unique_ptr<StagedMatMuls> choose_matmuls(const kit::Preparation& node, const Backend& backend,
                                              std::int64_t queries, const FlashAttention::Sizes& sizes, bool is_exact) {
  const std::int64_t lanes = attention_loops().lanes;
  const std::int64_t in_tile = std::min(queries, QueryTile::most_queries);
  const TileSizes tile{sizes.key_features, sizes.result[feature_axis], round_up(in_tile, lanes),
                       round_up((queries - 1) % QueryTile::most_queries + 1, lanes)};
  KernelChoice choice = choose_for_matmul(
      backend, {node.output().dtype(), in_tile, StagedMatMuls::block_keys, sizes.key_features, false, is_exact});
  const bool is_decoding = !QueryTile::fills_lanes(queries);
  // A short prompt would leave most of oneDNN's padded blocks empty.
  if (queries < QueryTile::most_queries && !backend.insists_on_onednn()) {
    choice.library = Library::highway;
  }
  std::unique_ptr<StagedMatMuls> matmuls =
      choice.uses_onednn() ? make_onednn_matmuls(tile, choice.arithmetic) : nullptr;
  if (!matmuls) {
    choice = choice.uses_onednn() ? without_onednn(backend, choice) : choice;
    choice = is_decoding ? in_float32(choice, "few queries") : choice;
    matmuls = choice.uses_bfloat16() ? make_bfloat16_matmuls(tile) : nullptr;
  }
  node.describe(choice.text().c_str());
  return matmuls;
}

}  // namespace

FlashAttention::FlashAttention(const kit::Preparation& node, const Backend& backend, ScratchPlan& scratch,
                               const Sizes& sizes, bool is_exact)
    : heads_(sizes.result[batch_axis] * sizes.key_heads),
      queries_(sizes.result[position_axis] * (sizes.result[head_axis] / sizes.key_heads)),
      most_parts_(queries_ <= QueryTile::most_queries ? std::max<std::int64_t>(enough_attention_tasks / heads_, 1) : 1),
      softmax_size_(QueryTile::softmax_size(std::min(queries_, QueryTile::most_queries), sizes.result[feature_axis])),
      workspace_(scratch, sizes.key_features, sizes.result[feature_axis], node.host().thread_count(),
                 choose_matmuls(node, backend, queries_, sizes, is_exact)),
      whole_softmax_(scratch.add(softmax_size_, node.host().thread_count())),
      part_softmaxes_(scratch.add(most_parts_ > 1 ? heads_ * most_parts_ * softmax_size_ : 0)) {}

void FlashAttention::run(const kit::Call& call, const AttentionProblem& problem) const {
  std::int64_t keys = 0;
  for (const SampleKeys& sample : problem.samples) {
    keys = std::max(keys, sample.seen_by(problem.result.shape[position_axis] - 1).end - sample.seen_by(0).begin);
  }
  const std::int64_t features = problem.query.shape[feature_axis] + problem.result.shape[feature_axis];
  const bool is_threaded = useful_threads(heads_, queries_, keys, 2 * features, call.host().thread_count()) > 1;
  const auto for_each = [&](std::int64_t count, const auto& task) {
    call.host().parallel_for(is_threaded ? count : 0, task);
    for (std::int64_t index = 0; !is_threaded && index < count; ++index) {
      task(index, 0);
    }
  };

  // A power of two divides evenly among the usual numbers of threads.
  const std::int64_t worthwhile = keys / std::max(fewest_keys_in_part, fewest_keys_per_query * queries_);
  const auto parts = static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(worthwhile, 1, most_parts_))));
  if (parts > 1) {
    float* const softmaxes = part_softmaxes_.in(call);
    for_each(heads_ * parts, [&](std::int64_t task, int worker) {
      QueryTile(problem, workspace_, call, worker, task / parts, 0)
          .attend(task % parts, parts, softmaxes + task * softmax_size_);
    });
    for (std::int64_t head = 0; head < heads_; ++head) {
      QueryTile(problem, workspace_, call, 0, head, 0)
          .finish(softmaxes + head * parts * softmax_size_, parts, softmax_size_);
    }
    return;
  }
  // Each thread stays with a head, whose keys are then in its cache. Under a causal mask the last tiles are the
  // longest, so they go first.
  const std::int64_t tiles = divide_up(queries_, QueryTile::most_queries);
  for_each(heads_ * tiles, [&](std::int64_t task, int worker) {
    QueryTile tile(problem, workspace_, call, worker, task / tiles,
                   (tiles - 1 - task % tiles) * QueryTile::most_queries);
    tile.attend(0, 1, whole_softmax_.in(call, worker));
    tile.finish(whole_softmax_.in(call, worker), 1, 0);
  });
}

}  // namespace tenon::cpu
