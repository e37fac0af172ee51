// Computes attention, one head of keys at a time.
#include "attention/attention.hpp"

#include <algorithm>

#include "elementwise/loops.hpp"
#include "gemm/blocks.hpp"
#include "gemm/packing.hpp"
#include "rowwise/row_loops.hpp"
#include "scratch.hpp"
#include "tenon/kit/strides.hpp"
#include "widened.hpp"

namespace tenon::cpu {
namespace {

enum Axis : std::uint8_t { batch_axis, head_axis, position_axis, feature_axis };

constexpr std::int64_t most_queries_at_once = 8 * tile_rows;

void multiply(float* scores, std::int64_t count, float factor) {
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
        past_keys_(past_length(node, form_.key)),
        keys_(past_keys_ + form_.key.fresh.shape[position_axis]),
        key_heads_(form_.key.fresh.shape[head_axis]) {
    check_fit(node);
    const auto [batch, heads, queries, value_depth] = form_.result_shape;
    const std::int64_t depth = form_.query.shape[feature_axis];
    group_ = heads / key_heads_;
    chunks_ = divide_up(queries, most_queries_at_once);
    threads_ = useful_threads(batch * heads, queries, keys_, 2 * (depth + value_depth), node.host().thread_count());
    const std::int64_t memories = batch * key_heads_;
    if (memories % threads_ != 0 && memories < 4 * std::int64_t{threads_}) {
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
    const std::int64_t memories = form_.result_shape[batch_axis] * key_heads_;
    const auto for_each = [&](std::int64_t count, const auto& task) {
      call.host().parallel_for(threads_ > 1 ? count : 0, task);
      for (std::int64_t index = 0; threads_ == 1 && index < count; ++index) {
        task(index, 0);
      }
    };
    if (parts_ > 1 && (form_.key.cache || form_.value.cache)) {
      for_each(memories, [&](std::int64_t memory, int /*worker*/) { update_caches(call, memory); });
    }
    for_each(memories * parts_, [&](std::int64_t task, int worker) {
      if (parts_ == 1) {
        update_caches(call, task);
      }
      attend(call, task / parts_, task % parts_, worker);
    });
  }

 private:
  static std::int64_t past_length(const kit::Node& node, const Memory& memory) {
    return memory.cache ? node.input(memory.cache->past_input).size(-2) : 0;
  }

  void check_fit(const kit::Node& node) const {
    const auto [batch, heads, queries, value_depth] = form_.result_shape;
    if (kit::product(form_.result_shape) == 0 || keys_ == 0 || form_.query.shape[feature_axis] == 0) {
      kit::unsupported("an operand is empty");
    }
    const Memory& value = form_.value;
    bool fits = value.fresh.shape[head_axis] == key_heads_ && heads % key_heads_ == 0 &&
                past_length(node, value) + value.fresh.shape[position_axis] == keys_ &&
                form_.query.shape[position_axis] == queries;
    for (const Memory* memory : {&form_.key, &value}) {
      fits = fits && (!memory->cache || memory->fresh.shape[batch_axis] == batch);
    }
    if (!fits) {
      kit::unsupported("the queries, keys and values broadcast against each other");
    }
    for (const ScoreStep& step : form_.steps) {
      if (step.kind >= ScoreStep::Kind::add && step.operand.shape[feature_axis] != keys_) {
        kit::unsupported("a mask must have one element for each key");
      }
    }
  }

  void update_caches(const kit::Call& call, std::int64_t index) const {
    for (const Memory* memory : {&form_.key, &form_.value}) {
      if (!memory->cache) {
        continue;
      }
      const Heads& fresh = memory->fresh;
      const std::int64_t features = fresh.shape[feature_axis];
      const std::int64_t past = (keys_ - fresh.shape[position_axis]) * features;
      float* target = call.output(memory->cache->present_output).data<float>() + index * keys_ * features;
      target = std::copy_n(call.input(memory->cache->past_input).data<float>() + index * past, past, target);
      for (std::int64_t position = 0; position < fresh.shape[position_axis]; ++position) {
        const std::int64_t offset = offset_of(fresh.strides, index / key_heads_, index % key_heads_, position);
        target = std::copy_n(call.input(fresh.input).data<float>() + offset, features, target);
      }
    }
  }

  /// One head as [positions, features].
  MatrixView matrix_of(const kit::Call& call, const Memory& memory, std::int64_t index) const {
    const Heads& fresh = memory.fresh;
    if (memory.cache) {
      const MatrixView all{call.output(memory.cache->present_output).data(), fresh.shape[feature_axis], 1};
      return all.from(index * keys_, 0);
    }
    const std::int64_t offset = offset_of(fresh.strides, index / key_heads_, index % key_heads_);
    return {call.input(fresh.input).data() + offset * sizeof(float), fresh.strides[position_axis],
            fresh.strides[feature_axis]};
  }

  /// Computes one part of the queries that share a head of keys.
  void attend(const kit::Call& call, std::int64_t memory, std::int64_t part, int worker) const {
    const std::int64_t queries = form_.result_shape[position_axis];
    const std::int64_t value_depth = form_.result_shape[feature_axis];
    const std::int64_t depth = form_.query.shape[feature_axis];
    const std::int64_t readers = queries == 1 ? 1 : queries * group_ / parts_;
    const MatrixView key_rows = matrix_of(call, form_.key, memory);
    const RightOperand keys({key_rows.data, key_rows.column_stride, key_rows.row_stride}, depth, keys_, readers,
                            packed_keys_.in(call, worker));
    const RightOperand values(matrix_of(call, form_.value, memory), keys_, value_depth, readers,
                              packed_values_.in(call, worker));
    float* const scores = scores_.in(call, worker);
    const std::int64_t batch = memory / key_heads_;
    const std::int64_t units = group_ * chunks_;
    for (std::int64_t unit = units * part / parts_; unit < units * (part + 1) / parts_; ++unit) {
      const std::int64_t head = memory % key_heads_ * group_ + unit % group_;
      const std::int64_t first = queries * (unit / group_) / chunks_;
      const std::int64_t rows = queries * (unit / group_ + 1) / chunks_ - first;
      const std::int64_t columns = visible_keys(first + rows - 1);
      const float* const query =
          call.input(form_.query.input).data<float>() + offset_of(form_.query.strides, batch, head, first);
      keys.multiply(
          {rows, columns, depth, query, form_.query.strides[position_axis], scores, score_stride_, form_.scale});
      for (std::int64_t row = 0; row < rows; ++row) {
        weigh(call, scores + row * score_stride_, {batch, head, first + row, columns});
      }
      float* const result = call.output().data<float>() + offset_of(form_.result_strides, batch, head, first);
      values.multiply({rows, value_depth, columns, scores, score_stride_, result, form_.result_strides[position_axis]});
    }
  }

  std::int64_t visible_keys(std::int64_t query) const {
    return form_.is_causal ? std::min(keys_, past_keys_ + query + 1) : keys_;
  }

  /// Turns the scores of one query into weights. `place` is its batch, head and position, and the number of scores.
  void weigh(const kit::Call& call, float* scores, const HeadAxes& place) const {
    const auto [batch, head, query, columns] = place;
    const std::int64_t visible = visible_keys(query);
    for (const ScoreStep& step : form_.steps) {
      const kit::Tensor operand = call.input(step.operand.input);
      const std::int64_t offset = offset_of(step.operand.strides, batch, head, query);
      switch (step.kind) {
        case ScoreStep::Kind::scale: multiply(scores, visible, step.number); break;
        case ScoreStep::Kind::cap:
          multiply(scores, visible, 1 / step.number);
          tanh_({{scores}, scores, visible});
          multiply(scores, visible, step.number);
          break;
        case ScoreStep::Kind::add: add_({{scores, operand.data<float>() + offset}, scores, visible}); break;
        default:
          fill_masked(scores, visible, operand.data<std::uint8_t>() + offset, step.kind == ScoreStep::Kind::fill_where,
                      step.number);
      }
    }
    const bool is_kept = loops_.softmax(scores, scores, visible) || !form_.replaces_nan;
    std::fill(scores + (is_kept ? visible : 0), scores + columns, 0.0F);
  }

  const RowLoops& loops_ = row_loops();
  Loop add_ = float_loop("Add");
  Loop tanh_ = float_loop("Tanh");
  Attention form_;
  std::int64_t past_keys_;
  std::int64_t keys_;
  std::int64_t key_heads_;
  std::int64_t group_ = 1;   ///< Query heads for each head of keys.
  std::int64_t chunks_ = 1;  ///< Into which the queries of a head are cut.
  std::int64_t parts_ = 1;   ///< Tasks for each head of keys.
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
