// Computes attention, one head of keys at a time.
#include "ops/attention/attention.hpp"

#include <algorithm>
#include <bitset>
#include <limits>

#include "base/scratch.hpp"
#include "gemm/blocks.hpp"
#include "gemm/packing.hpp"
#include "layouts/widened.hpp"
#include "simd/loops.hpp"
#include "simd/row_loops.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::cpu {
namespace {

enum HeadAxis : std::uint8_t { batch_axis, head_axis, position_axis, feature_axis };

constexpr std::int64_t most_queries_at_once = 8 * tile_rows;

void scale_scores(float* scores, std::int64_t count, float factor) {
  std::transform(scores, scores + count, scores, [factor](float score) { return score * factor; });
}

void fill_masked(float* scores, std::int64_t count, const std::uint8_t* flags, bool filled_flag, float filler) {
  for (std::int64_t key = 0; key < count; ++key) {
    scores[key] = (flags[key] != 0) == filled_flag ? filler : scores[key];
  }
}

class PreparedAttention final : public kit::Prepared {
 public:
  PreparedAttention(const kit::Preparation& node, Attention attention)
      : form_(std::move(attention)),
        keys_(past_length(node, form_.key) + form_.key.fresh.shape[position_axis]),
        key_heads_(form_.key.fresh.shape[head_axis]),
        rounds_steps_(form_.is_spelled_out && node.output().dtype() == DType::float16) {
    for (const kit::ScoreStep& step : form_.steps) {
      masks_.push_back(step.kind == kit::ScoreStep::Kind::scale ? Heads() : Heads::of(node, step.mask_input));
    }
    check_fit(node);
    const auto [batch, heads, queries, value_depth] = form_.result_shape;
    const std::int64_t depth = form_.query.shape[feature_axis];
    group_ = heads / key_heads_;
    chunks_ = divide_up(queries, most_queries_at_once);
    threads_ = useful_threads(batch * heads, queries, keys_, 2 * (depth + value_depth), node.host().thread_count());
    const std::int64_t kv_heads = batch * key_heads_;
    if (kv_heads % threads_ != 0 && kv_heads < 4 * std::int64_t{threads_}) {
      parts_ = std::min<std::int64_t>(threads_, group_ * chunks_);
    }

    compute_in_float32(node);
    const int workers = node.host().thread_count();
    ScratchPlan scratch;
    packed_keys_ = scratch.add(packed_size(depth, keys_), workers);
    packed_values_ = scratch.add(packed_size(keys_, value_depth), workers);
    // An odd number of cache lines keeps the rows of scores in different cache sets.
    score_stride_ = (divide_up<std::int64_t>(keys_, 16) | 1) * 16;
    scores_ = scratch.add(divide_up(queries, chunks_) * score_stride_, workers);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const std::int64_t kv_heads = form_.result_shape[batch_axis] * key_heads_;
    const auto for_each = [&](std::int64_t count, const auto& task) {
      call.host().parallel_for(threads_ > 1 ? count : 0, task);
      for (std::int64_t index = 0; threads_ == 1 && index < count; ++index) {
        task(index, 0);
      }
    };
    if (parts_ > 1 && (form_.key.cache || form_.value.cache)) {
      for_each(kv_heads, [&](std::int64_t kv_head, int /*worker*/) { update_caches(call, kv_head); });
    }
    for_each(kv_heads * parts_, [&](std::int64_t task, int worker) {
      if (parts_ == 1) {
        update_caches(call, task);
      }
      attend(call, task / parts_, task % parts_, worker);
    });
  }

 private:
  static std::int64_t past_length(const kit::Node& node, const KeysOrValues& operand) {
    return operand.cache ? node.input(operand.cache->past_input).size(-2) : 0;
  }

  void check_fit(const kit::Node& node) const {
    const auto [batch, heads, queries, value_depth] = form_.result_shape;
    if (kit::product(form_.result_shape) == 0 || keys_ == 0 || form_.query.shape[feature_axis] == 0) {
      kit::unsupported("an operand is empty");
    }
    const KeysOrValues& value = form_.value;
    bool fits = value.fresh.shape[head_axis] == key_heads_ && heads % key_heads_ == 0 &&
                past_length(node, value) + value.fresh.shape[position_axis] == keys_ &&
                form_.query.shape[position_axis] == queries;
    for (const KeysOrValues* operand : {&form_.key, &value}) {
      fits = fits && (!operand->cache || operand->fresh.shape[batch_axis] == batch);
    }
    if (!fits) {
      kit::unsupported("the queries, keys and values broadcast against each other");
    }
    for (std::size_t step = 0; step < masks_.size(); ++step) {
      if (form_.steps[step].kind != kit::ScoreStep::Kind::scale &&
          masks_[step].shape[feature_axis] != std::min(keys_, form_.window.mask_width)) {
        kit::unsupported("a mask must have one element for each key");
      }
    }
  }

  void update_caches(const kit::Call& call, std::int64_t index) const {
    for (const KeysOrValues* operand : {&form_.key, &form_.value}) {
      if (!operand->cache) {
        continue;
      }
      const Heads& fresh = operand->fresh;
      const std::int64_t features = fresh.shape[feature_axis];
      const std::int64_t past = (keys_ - fresh.shape[position_axis]) * features;
      float* target = call.output(operand->cache->present_output).data<float>() + index * keys_ * features;
      target = std::copy_n(call.input(operand->cache->past_input).data<float>() + index * past, past, target);
      for (std::int64_t position = 0; position < fresh.shape[position_axis]; ++position) {
        const std::int64_t offset = offset_of(fresh.strides, index / key_heads_, index % key_heads_, position);
        target = std::copy_n(call.input(fresh.input).data<float>() + offset, features, target);
      }
    }
  }

  /// One head as [positions, features].
  MatrixView matrix_of(const kit::Call& call, const KeysOrValues& operand, std::int64_t index) const {
    const Heads& fresh = operand.fresh;
    if (operand.cache) {
      const MatrixView all{call.output(operand.cache->present_output).data(), fresh.shape[feature_axis], 1};
      return all.from(index * keys_, 0);
    }
    const std::int64_t offset = offset_of(fresh.strides, index / key_heads_, index % key_heads_);
    return {call.input(fresh.input).data() + offset * sizeof(float), fresh.strides[position_axis],
            fresh.strides[feature_axis]};
  }

  /// Computes one part of the queries that share a head of keys.
  void attend(const kit::Call& call, std::int64_t kv_head, std::int64_t part, int worker) const {
    const std::int64_t queries = form_.result_shape[position_axis];
    const std::int64_t value_depth = form_.result_shape[feature_axis];
    const std::int64_t depth = form_.query.shape[feature_axis];
    const std::int64_t readers = queries == 1 ? 1 : queries * group_ / parts_;
    const std::int64_t batch = kv_head / key_heads_;
    const std::int64_t filled =
        form_.key_counts_input
            ? kit::checked_key_count(call.input(*form_.key_counts_input).data<std::int64_t>()[batch], keys_)
            : keys_;
    const auto keys_of = [&](std::int64_t query) {
      return form_.window.keys_of(query, filled, form_.key_counts_input.has_value());
    };
    // The matmuls stop at the last key that a query sees, so the unfilled part of a static cache is never read.
    const auto columns_for = [&](std::int64_t last_query) {
      return std::max<std::int64_t>(keys_of(last_query).end, 1);
    };
    const std::int64_t used = columns_for(queries - 1);
    const MatrixView key_rows = matrix_of(call, form_.key, kv_head);
    const RightOperand keys({key_rows.data, key_rows.column_stride, key_rows.row_stride}, depth, used, readers,
                            packed_keys_.in(call, worker));
    const RightOperand values(matrix_of(call, form_.value, kv_head), used, value_depth, readers,
                              packed_values_.in(call, worker));
    float* const scores = scores_.in(call, worker);
    const std::int64_t units = group_ * chunks_;
    for (std::int64_t unit = units * part / parts_; unit < units * (part + 1) / parts_; ++unit) {
      const std::int64_t head = kv_head % key_heads_ * group_ + unit % group_;
      const std::int64_t first = queries * (unit / group_) / chunks_;
      const std::int64_t rows = queries * (unit / group_ + 1) / chunks_ - first;
      const std::int64_t columns = columns_for(first + rows - 1);
      const float* const query =
          call.input(form_.query.input).data<float>() + offset_of(form_.query.strides, batch, head, first);
      keys.multiply(
          {rows, columns, depth, query, form_.query.strides[position_axis], scores, score_stride_, form_.scale});
      std::bitset<most_queries_at_once> is_empty;
      for (std::int64_t row = 0; row < rows; ++row) {
        is_empty[row] =
            !weigh(call, scores + row * score_stride_, {batch, head, first + row, columns}, keys_of(first + row));
      }
      float* const result = call.output().data<float>() + offset_of(form_.result_strides, batch, head, first);
      values.multiply({rows, value_depth, columns, scores, score_stride_, result, form_.result_strides[position_axis]});
      for (std::int64_t row = 0; is_empty.any() && row < rows; ++row) {
        std::fill_n(result + row * form_.result_strides[position_axis], is_empty[row] ? value_depth : 0, 0.0F);
      }
    }
  }

  /// Applies one step to the scores of some keys. Its mask's element for the first of them is at `offset`.
  void apply(const kit::Call& call, const kit::ScoreStep& step, std::int64_t offset, std::span<float> scores) const {
    const kit::Tensor mask = call.input(step.mask_input);
    const std::int64_t count = std::ssize(scores);
    switch (step.kind) {
      case kit::ScoreStep::Kind::scale: scale_scores(scores.data(), count, step.number); break;
      case kit::ScoreStep::Kind::add: add_({{scores.data(), mask.data<float>() + offset}, scores.data(), count}); break;
      default:
        fill_masked(scores.data(), count, mask.data<std::uint8_t>() + offset,
                    step.kind == kit::ScoreStep::Kind::fill_where, step.number);
    }
    if (rounds_steps_) {
      round_to_float16(scores.data(), scores.data(), count);
    }
  }

  /// Whether the operator's mask hides so many keys in a row, from its element at `offset` on.
  static bool hides_all(kit::Tensor mask, std::int64_t offset, std::int64_t count) {
    if (mask.dtype() == DType::boolean) {
      return std::count(mask.data<std::uint8_t>() + offset, mask.data<std::uint8_t>() + offset + count, 0) == count;
    }
    return std::count(mask.data<float>() + offset, mask.data<float>() + offset + count,
                      -std::numeric_limits<float>::infinity()) == count;
  }

  /// Turns the scores of one query into weights. `place` is its batch, head and position, and the number of scores.
  /// Returns false if the query's result is zeros because it sees no key.
  bool weigh(const kit::Call& call, float* row, const HeadAxes& place, kit::KeyRange seen) const {
    const auto mask_offset = [&](std::size_t step) {
      return offset_of(masks_[step].strides, place[batch_axis], place[head_axis], place[position_axis]) + seen.begin;
    };
    float* const scores = row + seen.begin;
    const std::int64_t count = seen.end - seen.begin;
    if (count == 0) {
      return false;
    }
    if (form_.softcap > 0) {
      scale_scores(scores, count, 1 / form_.softcap);
      tanh_({{scores}, scores, count});
      scale_scores(scores, count, form_.softcap);
    }
    for (std::size_t step = 0; step < masks_.size(); ++step) {
      apply(call, form_.steps[step], mask_offset(step), {scores, scores + count});
    }
    const bool has_nan = !loops_.softmax(scores, scores, count);
    std::fill(row, scores, 0.0F);
    std::fill(has_nan && form_.zeroes_nan ? scores : scores + count, row + place.back(), 0.0F);
    // A row that the mask hides entirely is among those with NaN, so other rows need no look at their mask.
    return !has_nan || form_.is_spelled_out || masks_.empty() ||
           !hides_all(call.input(masks_.front().input), mask_offset(0), count);
  }

  const RowLoops& loops_ = row_loops();
  Loop add_ = float_loop("Add");
  Loop tanh_ = float_loop("Tanh");
  Attention form_;
  std::int64_t keys_;
  std::int64_t key_heads_;
  bool rounds_steps_;
  std::vector<Heads> masks_;  ///< For each step.
  std::int64_t group_ = 1;    ///< Query heads for each head of keys.
  std::int64_t chunks_ = 1;   ///< Into which the queries of a head are cut.
  std::int64_t parts_ = 1;    ///< Tasks for each head of keys.
  int threads_ = 1;
  std::int64_t score_stride_ = 0;
  ScratchArray<float> packed_keys_;
  ScratchArray<float> packed_values_;
  ScratchArray<float> scores_;
};

}  // namespace

HeadAxes as_head_axes(kit::Sizes values, std::int64_t filler) {
  HeadAxes axes{filler, filler, filler, filler};
  std::copy_backward(values.begin(), values.end(), axes.end());
  return axes;
}

Heads Heads::of(kit::Node node, std::size_t input, kit::Sizes order) {
  const kit::Sizes shape = node.input(input).shape();
  const kit::Strides strides = kit::broadcast_strides(shape, kit::contiguous_strides(shape), shape.size());
  if (order.empty()) {
    return {input, as_head_axes(shape, 1), as_head_axes(strides, 0)};
  }
  return {input, as_head_axes(kit::permuted(shape, order), 1), as_head_axes(kit::permuted(strides, order), 0)};
}

std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, Attention attention) {
  return std::make_unique<PreparedAttention>(node, std::move(attention));
}

}  // namespace tenon::cpu
