// Sizes the tiles of the backend's own attention kernel, and splits the keys where that fills the device.
#include <algorithm>

#include "attention/methods.hpp"
#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

/// A few for each multiprocessor of a large card.
constexpr std::int64_t enough_teams = 512;
constexpr int smallest_key_tile = 8;

/// A long cache is split by its capacity alone, since its filled length may be known only to the device.
std::int64_t splits_for(std::int64_t tiles, std::int64_t keys) {
  constexpr std::int64_t fewest_keys = 32;
  constexpr std::int64_t most_splits = 64;
  // Merging takes a launch of its own.
  const bool pays = tiles < enough_teams / 4 && keys >= 4 * fewest_keys;
  return pays ? std::min({divide_up(enough_teams, tiles), keys / fewest_keys, most_splits}) : 1;
}

}  // namespace

bool fits_in_tiles(const AttentionProblem& problem) {
  if (std::max(problem.depth(), problem.value_depth()) > TeamSize::most_shared_floats) {
    return false;
  }
  const AttentionJob smallest{.row_tile = 1,
                              .key_tile = smallest_key_tile,
                              .depth = static_cast<int>(problem.depth()),
                              .value_depth = static_cast<int>(problem.value_depth())};
  return smallest.shared().end <= TeamSize::most_shared_floats;
}

AttentionJob tile_job_for(const AttentionProblem& problem) {
  if (!fits_in_tiles(problem)) {
    kit::unsupported("heads of ", problem.depth(), " and ", problem.value_depth(), " features do not fit in a tile");
  }
  const std::int64_t stacks = problem.batch() * problem.groups();
  const std::int64_t rows = problem.queries() * problem.heads() / problem.groups();
  // Tiles of many rows read the keys less often, but at batch 1 it takes small ones to fill the device.
  const std::int64_t row_tile = stacks * rows >= 16 * enough_teams ? 16 : 8;
  AttentionJob job{.groups = Divisor(problem.groups()),
                   .group_heads = Divisor(problem.heads() / problem.groups()),
                   .row_tile = static_cast<int>(std::min(row_tile, rows)),
                   .key_tile = 256,
                   .depth = static_cast<int>(problem.depth()),
                   .value_depth = static_cast<int>(problem.value_depth()),
                   .scoring = problem.scoring,
                   .query_places = places_of(problem.query),
                   .key_places = places_of(problem.key),
                   .value_places = places_of(problem.value),
                   .result_places = places_of(problem.result)};
  while (job.shared().end > TeamSize::most_shared_floats) {
    (job.key_tile > smallest_key_tile ? job.key_tile : job.row_tile) /= 2;
  }
  job.row_tiles = Divisor(divide_up(rows, job.row_tile));
  job.count = stacks * job.row_tiles.size();
  return job;
}

void launch_tiles(const kit::Call& call, AttentionJob job, const AttentionOperands& operands) {
  job.scoring = operands.bound(job.scoring, call);
  job.queries = operands.query;
  job.keys = operands.key;
  job.values = operands.value;
  job.result = operands.result;
  launch_teams(call, job, {AttentionJob::most_lanes, job.shared().end});
}

QueueAttention plan_tiles(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch) {
  AttentionJob job = tile_job_for(problem);
  const std::int64_t splits = splits_for(job.count, problem.keys());
  if (splits == 1) {
    node.describe("tiles");
    return [job](const kit::Call& call, const AttentionOperands& operands) { launch_tiles(call, job, operands); };
  }
  node.describe("tiles, split keys");
  job.splits = Divisor(splits);
  job.count *= splits;
  // With less shared memory each, more teams run at once and hide each other's loads.
  job.key_tile = std::min(job.key_tile, 64);
  const std::int64_t rows = problem.batch() * problem.heads() * problem.queries();
  const ScratchPart sums = scratch.add<float>(rows * splits * problem.value_depth());
  const ScratchPart states = scratch.add<SoftmaxState>(rows * splits);
  const MergeJob merge = plan_merge(problem, problem.queries(), splits, problem.value_depth());
  return [=](const kit::Call& call, const AttentionOperands& operands) {
    AttentionJob parts = job;
    parts.partial_sums = sums.in(call);
    parts.states = states.in(call);
    launch_tiles(call, parts, operands);
    launch_each(call, merge_bound_to(call, merge, operands, sums.in(call), states.in(call)));
  };
}

MergeJob plan_merge(const AttentionProblem& problem, std::int64_t rows, std::int64_t splits, std::int64_t pitch) {
  const std::int64_t packets = packets_in(problem.value_depth());
  return {.count = problem.batch() * problem.heads() * rows * packets,
          .packets = Divisor(packets),
          .place_of = {Divisor(problem.heads()), Divisor(rows)},
          .features = problem.value_depth(),
          .splits = splits,
          .pitch = pitch,
          .scoring = problem.scoring,
          .result_places = places_of(problem.result)};
}

MergeJob merge_bound_to(const kit::Call& call, MergeJob job, const AttentionOperands& operands, const float* sums,
                        const SoftmaxState* states) {
  job.scoring = operands.bound(job.scoring, call);
  job.sums = sums;
  job.states = states;
  job.result = operands.result;
  return job;
}

}  // namespace tenon::cuda
