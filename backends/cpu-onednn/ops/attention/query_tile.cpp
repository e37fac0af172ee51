// Computes a tile of queries.
#include "ops/attention/query_tile.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/transpose.hpp"
#include "int8/values.hpp"
#include "layouts/widened.hpp"

namespace tenon::cpu {
namespace {

/// The floats in the widest vector of any processor.
constexpr std::int64_t widest_vector = 16;

/// Copies some positions of a head as float32, in rows that are padded with zeros.
void stage_rows(const HeadArray& source, const std::byte* first, std::int64_t count, FloatRows target) {
  const std::int64_t features = source.shape[feature_axis];
  const std::int64_t row_stride = source.strides[position_axis];
  if (features < target.stride) {
    std::fill_n(target.data, count * target.stride, 0.0F);
  }
  if (is_half(source.dtype) && row_stride == features && features == target.stride) {
    widen(source.dtype, first, target.data, count * features);
  } else if (is_half(source.dtype)) {
    for (std::int64_t row = 0; row < count; ++row) {
      widen(source.dtype, first + row * row_stride * source.element_bytes(), target[row], features);
    }
  } else if (row_stride == 1) {
    transpose_words(first, source.strides[feature_axis], target.data, target.stride, features, count);
  } else {
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t feature = 0; feature < features; ++feature) {
        target[row][feature] =
            reinterpret_cast<const float*>(first)[row * row_stride + feature * source.strides[feature_axis]];
      }
    }
  }
}

}  // namespace

QueryTile::Workspace::Workspace(ScratchPlan& plan, std::int64_t key_features, std::int64_t value_features, int workers,
                                std::unique_ptr<StagedMatMuls> staged_matmuls)
    : matmuls(std::move(staged_matmuls)),
      queries(plan.add(most_queries * round_up(key_features, widest_vector), workers)),
      scores(plan.add(most_queries * most_keys, workers)),
      sums(plan.add(most_queries * value_features, workers)),
      staged(plan.add(most_keys * round_up(std::max({key_features, value_features, most_queries}), widest_vector),
                      workers)),
      mask(plan.add(most_queries * most_keys, workers)),
      for_matmuls(plan.add<std::byte>(matmuls ? static_cast<std::int64_t>(matmuls->workspace_bytes()) : 0, workers)) {}

std::int64_t QueryTile::softmax_size(std::int64_t queries, std::int64_t value_features) {
  return queries * round_up(value_features, widest_vector) + 2 * round_up(queries, widest_vector);
}

OnlineSoftmax QueryTile::softmax_in(float* memory) const {
  const std::int64_t room = round_up(count_, widest_vector);
  return {memory, memory + room, {memory + 2 * room, round_up(value_features_, loops_.lanes)}, value_features_};
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing the lists would cost as much as a short tile.
QueryTile::QueryTile(const AttentionProblem& problem, const Workspace& workspace, const kit::Call& call, int worker,
                     std::int64_t sample_and_head, std::int64_t first_query)
    : problem_(problem),
      matmuls_(workspace.matmuls.get()),
      matmul_workspace_(workspace.for_matmuls.in(call, worker)),
      host_(call.host()),
      sample_(sample_and_head / problem.key_heads()),
      key_head_(sample_and_head % problem.key_heads()),
      sample_keys_(problem.samples[sample_]),
      copies_past_(first_query == 0),
      count_(std::min(most_queries, problem.result.shape[position_axis] * problem.group() - first_query)),
      has_query_lanes_(matmuls_ != nullptr || fills_lanes(count_)),
      key_features_(problem.query.shape[feature_axis]),
      value_features_(problem.result.shape[feature_axis]),
      queries_{workspace.queries.in(call, worker), round_up(has_query_lanes_ ? count_ : key_features_, loops_.lanes)},
      scores_{workspace.scores.in(call, worker), has_query_lanes_ ? queries_.stride : most_keys},
      sums_(workspace.sums.in(call, worker)),
      staged_(workspace.staged.in(call, worker)),
      mask_(workspace.mask.in(call, worker)) {
  const std::int64_t group = problem.group();
  std::int64_t position = first_query / group;
  std::int64_t member = first_query % group;
  for (std::int64_t query = 0; query < count_; ++query) {
    heads_[query] = key_head_ * group + member;
    positions_[query] = position;
    if (++member == group) {
      member = 0;
      ++position;
    }
  }
}

/// A block's operands stay in the first-level cache. A decoding step fetches one block ahead, and further would leave a
/// short cache with nothing fetched.
std::int64_t QueryTile::block_length() const {
  if (matmuls_ != nullptr) {
    return most_keys;
  }
  return has_query_lanes_ ? most_keys * 3 / 4 : most_keys / 2;
}

void QueryTile::load_queries() {
  for (std::int64_t query = 0; query < count_; ++query) {
    rows_[query] = problem_.query.floats(sample_, heads_[query], positions_[query]);
  }
  if (has_query_lanes_) {
    loops_.transpose(std::span(rows_).first(count_), key_features_, problem_.scale, queries_);
    if (matmuls_ != nullptr) {
      matmuls_->load(queries_, matmul_workspace_);
    }
    return;
  }
  for (std::int64_t query = 0; query < count_; ++query) {
    loops_.scale(rows_[query], problem_.scale, queries_[query], key_features_);
    std::fill(queries_[query] + key_features_, queries_[query + 1], 0.0F);
  }
}

void QueryTile::attend(std::int64_t part, std::int64_t parts, float* softmax_memory) {
  // Neither end of a window moves back from one position to the next.
  const kit::KeyRange seen{sample_keys_.seen_by(positions_[0]).begin, sample_keys_.seen_by(positions_[count_ - 1]).end};
  const kit::KeyRange own{seen.begin + length_of(seen) * part / parts,
                          seen.begin + length_of(seen) * (part + 1) / parts};
  end_key_ = seen.end;
  upcoming(problem_.key, own.begin).fetch(0, most_keys);
  upcoming(problem_.value, own.begin).fetch(0, has_query_lanes_ ? 0 : most_keys);
  load_queries();

  const OnlineSoftmax by_rows = softmax_in(softmax_memory);
  OnlineSoftmax softmax = by_rows;
  if (has_query_lanes_) {
    softmax.sums = {sums_, scores_.stride};
  }
  std::fill(softmax.tops, softmax.totals, hidden_score);
  std::fill(softmax.totals, by_rows.sums.data, 0.0F);
  std::fill(softmax.sums.data, softmax.sums[has_query_lanes_ ? value_features_ : count_], 0.0F);

  const bool has_past = problem_.key.past.data != nullptr || problem_.value.past.data != nullptr;
  copy_past({part == 0 ? 0 : own.begin, own.begin});
  for (std::int64_t begin = own.begin; begin < own.end;) {
    const std::int64_t limit = has_past && begin < sample_keys_.past ? std::min(own.end, sample_keys_.past) : own.end;
    const kit::KeyRange block{begin, std::min(begin + block_length(), limit)};
    attend_block(block, softmax);
    copy_past(block);
    begin = block.end;
  }
  copy_past({own.end, part + 1 == parts ? sample_keys_.past : own.end});

  // The transposition fills whole vectors, for which the rows have room.
  for (std::int64_t first = 0; has_query_lanes_ && first < value_features_; first += most_keys) {
    const std::span features = std::span(rows_).first(std::min(most_keys, value_features_ - first));
    for (std::int64_t index = 0; index < std::ssize(features); ++index) {
      features[index] = softmax.sums[first + index];
    }
    loops_.transpose(features, count_, 1, {by_rows.sums.data + first, by_rows.sums.stride});
  }
}

void QueryTile::attend_block(kit::KeyRange keys, const OnlineSoftmax& softmax) {
  const BlockSteps steps = problem_.steps.empty() ? BlockSteps{keys} : survey(keys, softmax);
  if (steps.hide_all) {
    return;
  }
  const std::int64_t length = length_of(keys);
  const StridedFloats weights{scores_.data, scores_.stride};
  // A block that is staged is read before the loops that would fetch the next.
  const auto rows_ahead = [&](const KeysOrValues& operand, StridedFloats block) {
    upcoming(operand, keys.end).fetch(0, block.data == staged_ ? most_keys : 0);
    return block.data != staged_ && keys.end < end_key_ ? block_length() : 0;
  };
  if (matmuls_ != nullptr) {
    matmuls_->score(host_, {read(problem_.key, keys), length, upcoming(problem_.value, keys.begin)}, scores_,
                    matmul_workspace_);
  } else if (has_query_lanes_) {
    loops_.multiply({length,
                     scores_.stride,
                     key_features_,
                     read(problem_.key, keys),
                     {queries_.data, queries_.stride},
                     scores_,
                     false,
                     upcoming(problem_.value, keys.begin)});
  } else {
    const StridedFloats block = read(problem_.key, keys);
    loops_.dot_rows(queries_, count_, block, length, scores_, rows_ahead(problem_.key, block));
  }
  change_scores(steps);
  hide_unseen(keys);
  const StridedFloats values = read(problem_.value, keys);
  if (matmuls_ != nullptr) {
    loops_.weigh_columns(scores_, length, softmax);
    matmuls_->mix(host_, {values, length, upcoming(problem_.key, keys.end)}, scores_, softmax.sums, matmul_workspace_);
  } else if (has_query_lanes_) {
    loops_.weigh_columns(scores_, length, softmax);
    loops_.multiply({value_features_, scores_.stride, length, values.transposed(), weights, softmax.sums, true,
                     upcoming(problem_.key, keys.end)});
  } else {
    loops_.weigh_rows(scores_, count_, length, softmax);
    loops_.multiply({count_,
                     softmax.sums.stride,
                     length,
                     weights,
                     values,
                     softmax.sums,
                     true,
                     {},
                     rows_ahead(problem_.value, values)});
  }
}

/// A block lies either wholly in the past or wholly beyond it.
const HeadArray& QueryTile::source_of(const KeysOrValues& operand, std::int64_t key) const {
  return operand.past.data != nullptr && key < sample_keys_.past ? operand.past : operand.all;
}

Upcoming QueryTile::upcoming(const KeysOrValues& operand, std::int64_t first_key) const {
  const HeadArray& source = source_of(operand, first_key);
  const std::int64_t rows = std::min(block_length(), std::min(end_key_, source.shape[position_axis]) - first_key);
  if (rows <= 0 || source.strides[feature_axis] != 1) {
    return {};
  }
  return {source.row(sample_, key_head_, first_key), rows, source.shape[feature_axis] * source.element_bytes(),
          source.strides[position_axis] * source.element_bytes()};
}

/// The result is valid until the next is read.
StridedFloats QueryTile::read(const KeysOrValues& operand, kit::KeyRange keys) const {
  const HeadArray& source = source_of(operand, keys.begin);
  const std::int64_t features = source.shape[feature_axis];
  const std::int64_t padded = round_up(features, loops_.lanes);
  const bool has_rows = source.strides[feature_axis] == 1;
  const bool is_readable = matmuls_ != nullptr ? has_rows : has_query_lanes_ || (has_rows && features == padded);
  if (source.dtype == DType::float32 && is_readable) {
    return {source.floats(sample_, key_head_, keys.begin), source.strides[position_axis], source.strides[feature_axis]};
  }
  stage_rows(source, source.row(sample_, key_head_, keys.begin), length_of(keys), {staged_, padded});
  return {staged_, padded};
}

void QueryTile::copy_past(kit::KeyRange keys) const {
  const std::int64_t end = std::min(keys.end, sample_keys_.past);
  for (const KeysOrValues* operand : {&problem_.key, &problem_.value}) {
    const auto& [all, past] = *operand;
    if (!copies_past_ || past.data == nullptr) {
      continue;
    }
    const std::int64_t features = all.shape[feature_axis];
    const bool is_dense = past.strides[position_axis] == features && all.strides[position_axis] == features;
    const std::int64_t run = is_dense ? end - keys.begin : 1;
    for (std::int64_t key = keys.begin; key < end; key += run) {
      loops_.stream(past.row(sample_, key_head_, key), all.row(sample_, key_head_, key),
                    run * features * all.element_bytes());
    }
  }
}

void QueryTile::finish(float* softmaxes, std::int64_t parts, std::int64_t stride) {
  const OnlineSoftmax merged = softmax_in(softmaxes);
  for (std::int64_t query = 0; query < count_; ++query) {
    float* const sums = merged.sums[query];
    float top = merged.tops[query];
    float total = merged.totals[query];
    if (parts > 1) {
      for (std::int64_t part = 1; part < parts; ++part) {
        top = std::max(top, merged.tops[part * stride + query]);
      }
      const auto decay_of = [&](std::int64_t part) {
        return std::exp(merged.tops[part * stride + query] - (top == hidden_score ? 0 : top));
      };
      total *= decay_of(0);
      loops_.scale(sums, decay_of(0), sums, value_features_);
      for (std::int64_t part = 1; part < parts; ++part) {
        const float decay = decay_of(part);
        total += decay * merged.totals[part * stride + query];
        loops_.add_scaled(sums + part * stride, decay, sums, value_features_);
      }
    }
    if (!problem_.sinks.empty()) {
      const float sink = problem_.sinks[problem_.sinks.size() > 1 ? heads_[query] : 0];
      total += sink == hidden_score ? 0 : std::exp(sink - top);
    }
    std::byte* const row = problem_.result.row(sample_, heads_[query], positions_[query]);
    const bool is_narrow = problem_.result.dtype == DType::bfloat16;
    float* const result = is_narrow ? sums : reinterpret_cast<float*>(row);
    if (total > 0) {
      loops_.scale(sums, 1 / total, result, value_features_);
    } else {
      write_undefined(query, total, sums, result);
    }
    if (is_narrow) {
      copy_values({result, 0, {row, DType::bfloat16}, 0, 1, value_features_});
    } else if (is_half(problem_.result_type)) {
      round_to(problem_.result_type, result, result, value_features_);
    }
  }
}

void QueryTile::write_undefined(std::int64_t query, float total, const float* sums, float* result) const {
  if (problem_.undefined != UndefinedSoftmax::zero_weights) {
    const bool is_zero = problem_.undefined == UndefinedSoftmax::zeros_if_unseeing && sees_no_key(query);
    std::fill_n(result, value_features_, is_zero ? 0 : std::numeric_limits<float>::quiet_NaN());
  } else if (total == 0) {
    loops_.scale(sums, 1, result, value_features_);
  } else {
    // Weights of zero still make NaN of a value that is not finite.
    std::fill_n(result, value_features_, 0.0F);
    for (std::int64_t key = 0; key < sample_keys_.filled; ++key) {
      const StridedFloats value = read(problem_.value, {key, key + 1});
      for (std::int64_t feature = 0; feature < value_features_; ++feature) {
        result[feature] += 0 * value.data[feature * value.column_stride];
      }
    }
  }
}

}  // namespace tenon::cpu
