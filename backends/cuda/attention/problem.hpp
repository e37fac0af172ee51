// Attention in the one form that its three methods take, whichever operator or nodes it came from.
#pragma once

#include <functional>

#include "attention/scores.hpp"
#include "kernels/repack_job.hpp"
#include "kernels/scratch_parts.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {

/// Each view is [batch, heads, positions, features]. The keys and the values have as many heads as each other, and
/// each of theirs serves a run of the queries' heads.
struct AttentionProblem {
  kit::StridedView query;
  kit::StridedView key;
  kit::StridedView value;
  kit::StridedView result;
  DType value_type;  ///< The others have the scoring's.
  Scoring scoring;
  /// Whether most of the keys may be spare room, as in a static cache.
  bool may_be_sparse = false;

  std::int64_t batch() const { return result.shape[0]; }
  std::int64_t heads() const { return result.shape[1]; }
  std::int64_t groups() const { return key.shape[1]; }
  std::int64_t queries() const { return result.shape[2]; }
  std::int64_t keys() const { return key.shape[2]; }
  std::int64_t depth() const { return query.shape[3]; }
  std::int64_t value_depth() const { return result.shape[3]; }
};

struct AttentionOperands {
  Source query;
  Source key;
  Source value;
  Target result;
  Source mask{};
  Source lengths{};
  Source query_lengths{};
  Source sinks{};

  /// The scoring with their addresses.
  Scoring bound(Scoring scoring, const kit::Call& call) const {
    scoring.mask = mask;
    scoring.sinks = sinks;
    scoring.lengths.lengths = lengths;
    scoring.lengths.query_lengths = query_lengths;
    scoring.fault = fault_of(call);
    return scoring;
  }
};

using QueueAttention = std::function<void(const kit::Call&, const AttentionOperands&)>;

/// Chooses a method for a problem whose result is not empty, and names it in the plan. The caller requests the scratch.
QueueAttention plan_attention(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch);

/// Has a repacking of keys or values give zeros for the spare room of a cache, whose NaN a weight of 0 would keep.
inline void end_at_lengths(Repack& repack, const SampleLengths& lengths) {
  repack.row_counts = lengths.lengths;
  repack.more_rows = lengths.shortfall();
}

/// A size of 1 has the stride 0, and so broadcasts.
inline HeadPlaces places_of(const kit::StridedView& view) {
  const auto stride = [&](std::size_t axis) { return view.shape[axis] == 1 ? 0 : view.strides[axis]; };
  return {view.offset, stride(0), stride(1), stride(2), stride(3)};
}

/// Gives a view of lower rank the leading axes that it lacks.
inline kit::StridedView as_heads(const kit::StridedView& view) {
  Integers shape(4 - view.shape.size(), 1);
  shape.insert(shape.end(), view.shape.begin(), view.shape.end());
  return view.broadcast(shape);
}

/// [batch, heads, positions, features], from [batch, positions, heads * features].
inline kit::StridedView split_heads(const kit::StridedView& view, std::int64_t heads) {
  return view.unflattened(2, heads).permuted({{0, 2, 1, 3}});
}

}  // namespace tenon::cuda
