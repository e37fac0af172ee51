// Applies masks and windows to a tile's scores, and finds the blocks that need neither that nor computing.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "layouts/widened.hpp"
#include "ops/attention/query_tile.hpp"

namespace tenon::cpu {
namespace {

using StepKind = kit::ScoreStep::Kind;

/// A score that lies this far below another has a weight of zero in float32.
constexpr float negligible_gap = 128;

/// The flag for which a step fills in its number.
float filling_flag(const MaskedStep& step) { return step.kind == StepKind::fill_where ? 1 : 0; }

/// The highest score that a step could make of scores up to `highest`, given the extremes of its mask.
float highest_after(const MaskedStep& step, Extremes mask, float highest) {
  switch (step.kind) {
    case StepKind::scale: return step.number > 0 ? highest * step.number : std::numeric_limits<float>::quiet_NaN();
    case StepKind::add: return highest + mask.highest;
    default:
      if (mask.lowest == mask.highest) {
        return mask.lowest == filling_flag(step) ? step.number : highest;
      }
      return highest < step.number || std::isnan(step.number) ? step.number : highest;
  }
}

}  // namespace

/// For each query, its part of a mask as floats. They are valid until keys, values or another mask are read.
std::span<const float* const> QueryTile::mask_rows(const HeadArray& mask, kit::KeyRange keys) {
  const std::byte* previous = nullptr;
  for (std::int64_t query = 0; query < count_; ++query) {
    const std::byte* const row = mask.row(sample_, heads_[query], positions_[query]);
    if (mask.dtype == DType::float32) {
      rows_[query] = reinterpret_cast<const float*>(row) + keys.begin;
    } else if (row == previous) {
      rows_[query] = rows_[query - 1];
    } else {
      rows_[query] = staged_ + query * most_keys;
      loops_.widen_flags(row + keys.begin, staged_ + query * most_keys, length_of(keys));
    }
    previous = row;
  }
  return std::span(rows_).first(count_);
}

/// NaN if an element is, or if the rows are not contiguous.
float QueryTile::largest_magnitude(StridedFloats block, std::int64_t rows, std::int64_t features) {
  if (block.column_stride != 1) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  const bool is_dense = block.row_stride == features;
  const std::span starts = std::span(rows_).first(is_dense ? 1 : rows);
  for (std::int64_t row = 0; row < std::ssize(starts); ++row) {
    starts[row] = block.data + row * block.row_stride;
  }
  const auto [lowest, highest] = loops_.extremes(starts, 0, is_dense ? rows * features : features);
  return std::max(-lowest, highest);
}

/// Gives the extremes of a step's mask, and narrows the keys to those for which it may change a score. Padding and the
/// diagonal of a causal order touch only some of a block's.
Extremes QueryTile::survey_mask(const MaskedStep& step, kit::KeyRange& keys) {
  const float neutral = step.kind == StepKind::add ? 0 : 1 - filling_flag(step);
  const std::int64_t run = has_query_lanes_ ? 32 : most_keys;
  const kit::KeyRange block = std::exchange(keys, {keys.end, keys.end});
  const std::span rows = mask_rows(step.mask, block);
  Extremes whole{std::numeric_limits<float>::infinity(), hidden_score};
  for (std::int64_t first = block.begin; first < block.end; first += run) {
    const std::int64_t end = std::min(first + run, block.end);
    const Extremes part = loops_.extremes(rows, first - block.begin, end - block.begin);
    if (part.lowest != neutral || part.highest != neutral) {
      keys = {std::min(keys.begin, first), end};
    }
    // These keep a first operand that is NaN.
    whole = std::isnan(part.lowest)
                ? part
                : Extremes{std::min(whole.lowest, part.lowest), std::max(whole.highest, part.highest)};
  }
  return whole;
}

/// Exporters write a causal order as a mask, of which most blocks do nothing or hide everything. A hidden block is
/// skipped only if that changes nothing: its scores and its values must be finite.
QueryTile::BlockSteps QueryTile::survey(kit::KeyRange keys, const OnlineSoftmax& softmax) {
  BlockSteps steps{keys};
  std::array<Extremes, BlockSteps::most_surveyed> masks{};
  if (problem_.steps.size() > masks.size()) {
    return steps;
  }
  bool changes_scores = false;
  for (const MaskedStep& step : problem_.steps) {
    kit::KeyRange& masked = steps.masked[steps.surveyed] = keys;
    masks[steps.surveyed++] = step.kind != StepKind::scale ? survey_mask(step, masked) : Extremes();
    changes_scores = changes_scores || length_of(masked) > 0;
  }
  // A decoding step waits for memory, and would have to read the block to know that it can be skipped.
  if (!has_query_lanes_ || !changes_scores) {
    return steps;
  }
  const float threshold = *std::min_element(softmax.tops, softmax.tops + count_) - negligible_gap;
  const auto hides_up_to = [&](float highest) {
    for (std::size_t index = 0; index < problem_.steps.size(); ++index) {
      highest = highest_after(problem_.steps[index], masks[index], highest);
      if (is_half(problem_.step_type)) {
        round_to(problem_.step_type, &highest, &highest, 1);
      }
    }
    return highest == hidden_score || highest < threshold;
  };
  if (hides_up_to(0)) {
    if (largest_query_ < 0) {
      largest_query_ = largest_magnitude({queries_.data, queries_.stride}, key_features_, queries_.stride);
    }
    // The factor of two covers the rounding of a dot product.
    const float bound = 2 * static_cast<float>(key_features_) * largest_query_ *
                        largest_magnitude(read(problem_.key, keys), length_of(keys), key_features_);
    steps.hide_all = std::isfinite(bound) && hides_up_to(bound) &&
                     std::isfinite(largest_magnitude(read(problem_.value, keys), length_of(keys), value_features_));
  }
  return steps;
}

void QueryTile::change_scores(const BlockSteps& steps) {
  const std::int64_t runs = has_query_lanes_ ? 1 : count_;
  const std::int64_t length = length_of(steps.block) * (has_query_lanes_ ? scores_.stride : 1);
  for (std::int64_t run = 0; problem_.softcap > 0 && run < runs; ++run) {
    loops_.cap(scores_[run], problem_.softcap, length);
  }
  for (std::size_t index = 0; index < problem_.steps.size(); ++index) {
    const MaskedStep& step = problem_.steps[index];
    if (step.kind != StepKind::scale && length_of(steps.masked_keys(index)) > 0) {
      apply_mask(step, steps.masked_keys(index), steps.block.begin);
    }
    for (std::int64_t run = 0; run < runs; ++run) {
      if (step.kind == StepKind::scale) {
        loops_.scale(scores_[run], step.number, scores_[run], length);
      }
      if (is_half(problem_.step_type)) {
        round_to(problem_.step_type, scores_[run], scores_[run], length);
      }
    }
  }
}

/// The scores start at `first_key`.
void QueryTile::apply_mask(const MaskedStep& step, kit::KeyRange keys, std::int64_t first_key) {
  const auto apply = [&](const float* mask, float* scores, std::int64_t count) {
    if (step.kind == StepKind::add) {
      loops_.add_scaled(mask, 1, scores, count);
    } else {
      loops_.fill_where(mask, filling_flag(step), step.number, scores, count);
    }
  };
  const std::span rows = mask_rows(step.mask, keys);
  if (has_query_lanes_) {
    loops_.transpose(rows, length_of(keys), 1, {mask_, scores_.stride});
    apply(mask_, scores_[keys.begin - first_key], length_of(keys) * scores_.stride);
    return;
  }
  for (std::int64_t query = 0; query < count_; ++query) {
    apply(rows[query], scores_[query] + (keys.begin - first_key), length_of(keys));
  }
}

void QueryTile::hide_unseen(kit::KeyRange keys) const {
  if (sample_keys_.seen_by(positions_[count_ - 1]).begin <= keys.begin &&
      keys.end <= sample_keys_.seen_by(positions_[0]).end) {
    return;
  }
  const std::int64_t query_stride = has_query_lanes_ ? 1 : scores_.stride;
  const std::int64_t key_stride = has_query_lanes_ ? scores_.stride : 1;
  for (std::int64_t query = 0; query < count_; ++query) {
    const kit::KeyRange seen = sample_keys_.seen_by(positions_[query]);
    for (const auto [begin, end] : {kit::KeyRange{keys.begin, std::min(seen.begin, keys.end)},
                                    kit::KeyRange{std::max(seen.end, keys.begin), keys.end}}) {
      for (std::int64_t key = begin; key < end; ++key) {
        scores_.data[query * query_stride + (key - keys.begin) * key_stride] = hidden_score;
      }
    }
  }
}

bool QueryTile::sees_no_key(std::int64_t query) const {
  const kit::KeyRange seen = sample_keys_.seen_by(positions_[query]);
  if (problem_.steps.empty() || length_of(seen) == 0) {
    return length_of(seen) == 0;
  }
  const HeadArray& mask = problem_.steps.front().mask;
  const std::byte* const row = mask.row(sample_, heads_[query], positions_[query]);
  if (mask.dtype == DType::boolean) {
    return std::count(row + seen.begin, row + seen.end, std::byte{0}) == length_of(seen);
  }
  const auto* const biases = reinterpret_cast<const float*>(row);
  return std::count(biases + seen.begin, biases + seen.end, hidden_score) == length_of(seen);
}

}  // namespace tenon::cpu
