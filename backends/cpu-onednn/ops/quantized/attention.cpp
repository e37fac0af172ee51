// Packs one head's keys and values, then takes its queries through both matmuls a few at a time.
#include "ops/quantized/attention.hpp"

#include <algorithm>
#include <utility>

#include "base/scratch.hpp"
#include "base/windows.hpp"
#include "gemm/blocks.hpp"
#include "gemm/epilogue.hpp"
#include "gemm/int8_weights.hpp"
#include "ops/kernel_choice.hpp"
#include "ops/quantized/matrix_stack.hpp"
#include "simd/row_loops.hpp"

namespace tenon::cpu {
namespace {

class PreparedQuantizedAttention final : public kit::Prepared {
 public:
  PreparedQuantizedAttention(const kit::Preparation& node, const QuantizedAttention& form)
      : form_(form),
        epilogue_(form.stored_result ? Epilogue{Epilogue::Requantization{form.result.value()}}
                                     : Epilogue::rounding(node.output(), form.result)) {
    std::vector<std::int64_t> batch = kit::permuted(node.output().shape(), form.result_order);
    batch.resize(batch.size() - 2);
    for (const Role role : {query, key, value}) {
      stacks_.emplace_back(node.input(role).shape(), batch, form.operands.at(role).order);
    }
    stacks_.emplace_back(node.output().shape(), batch, form.result_order);
    for (const QuantizedAttention::Step& step : form.steps) {
      masks_.emplace_back(step.activation ? kit::Sizes() : node.input(step.mask.mask_input).shape(), batch);
    }
    heads_ = kit::product(batch);
    queries_ = stacks_[query].rows();
    depth_ = stacks_[query].columns();
    keys_ = stacks_[key].columns();
    features_ = stacks_[value].columns();
    check_fit();

    const int workers = node.host().thread_count();
    threads_ = useful_threads(heads_, queries_, keys_, 2 * (depth_ + features_), workers);
    chunks_ = divide_up(queries_, chunk_queries);
    if (heads_ % threads_ != 0 && heads_ < 4 * std::int64_t{threads_}) {
      parts_ = std::min<std::int64_t>(threads_, chunks_);
    }
    const std::int64_t rows = divide_up(queries_, chunks_);
    ScratchPlan scratch;
    packed_keys_ = scratch.add<std::byte>(Int8Operand::workspace_bytes(depth_, keys_), workers);
    packed_values_ = scratch.add<std::byte>(Int8Operand::workspace_bytes(keys_, features_), workers);
    left_ = scratch.add<std::byte>(rows * std::max(depth_, keys_) + dot_bytes, workers);
    scores_ = scratch.add(rows * keys_, workers);
    scratch.request(node);
    node.describe(KernelChoice{Library::highway, Arithmetic::int8}.text().c_str());
  }

  void run(const kit::Call& call) const override {
    const Range tasks{0, heads_ * parts_};
    const std::int64_t turns = threads_ == 1 ? 1 : std::min(tasks.size(), 8 * std::int64_t{threads_});
    call.host().parallel_for(turns, [&](std::int64_t turn, int worker) {
      const Range own = tasks.part(turn, turns);
      for (std::int64_t task = own.begin; task < own.end; ++task) {
        attend(call, task / parts_, Range{0, chunks_}.part(task % parts_, parts_), worker);
      }
    });
  }

 private:
  enum Role : std::uint8_t { query, key, value, result };
  /// The scores of so many queries stay in the cache.
  static constexpr std::int64_t chunk_queries = 6 * tile_rows;

  void check_fit() const {
    if (std::min({heads_, queries_, depth_, keys_, features_}) == 0) {
      kit::unsupported("an operand is empty");
    }
    if (std::max(depth_, keys_) > most_int8_terms) {
      kit::unsupported("a sum of over ", most_int8_terms, " terms might not fit in int32");
    }
    bool fits = stacks_[result].rows() == queries_;
    for (std::size_t step = 0; step < masks_.size(); ++step) {
      fits = fits && (form_.steps[step].activation || masks_[step].columns() == keys_);
    }
    if (!fits) {
      kit::unsupported("a mask must have one element for each key, and no more rows than there are queries");
    }
  }

  Source operand(const kit::Call& call, Role role, std::int64_t head, std::int64_t row = 0) const {
    return stored_values(call.input(role), form_.operands.at(role).quantization).readable() +
           stacks_[role].offset(head, row);
  }

  Int8Operand pack(const kit::Call& call, Role role, std::int64_t head, std::byte* workspace) const {
    const MatrixStack& stack = stacks_[role];
    return {{operand(call, role, head), stack.row_stride(), stack.column_stride()},
            stack.rows(),
            stack.columns(),
            workspace};
  }

  void attend(const kit::Call& call, std::int64_t head, Range chunks, int worker) const {
    const Int8Operand keys = pack(call, key, head, packed_keys_.in(call, worker));
    const Int8Operand values = pack(call, value, head, packed_values_.in(call, worker));
    const Target queries(left_.in(call, worker), DType::uint8, form_.operands[query].quantization);
    const Target weights(left_.in(call, worker), DType::uint8, form_.weights);
    const Target results =
        stored_values(call.output(), form_.stored_result.value_or(form_.result.value_or(Quantization())));
    float* const scores = scores_.in(call, worker);
    for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const Range rows = Range{0, queries_}.part(chunk, chunks_);
      copy_values(
          {operand(call, query, head, rows.begin), stacks_[query].row_stride(), queries, depth_, rows.size(), depth_});
      keys.multiply({.rows = rows.size(),
                     .columns = keys_,
                     .depth = depth_,
                     .left = queries.readable(),
                     .left_stride = depth_,
                     .result = scores,
                     .result_stride = keys_,
                     .scale = form_.scale * queries.quantization.scale,
                     .is_right_cached = true},
                    0);
      weigh(call, head, rows, scores);
      copy_values({scores, keys_, weights, keys_, rows.size(), keys_});
      Gemm mixing{.rows = rows.size(),
                  .columns = features_,
                  .depth = keys_,
                  .left = weights.readable(),
                  .left_stride = keys_,
                  .result = results + stacks_[result].offset(head, rows.begin),
                  .result_stride = stacks_[result].row_stride(),
                  .scale = weights.quantization.scale,
                  .is_right_cached = true};
      multiply(mixing, values, 0, epilogue_, {});
    }
  }

  /// Turns the scores of some queries into their weights.
  void weigh(const kit::Call& call, std::int64_t head, Range rows, float* scores) const {
    for (std::size_t index = 0; index < masks_.size(); ++index) {
      const QuantizedAttention::Step& step = form_.steps[index];
      if (step.activation) {
        step.activation.apply(scores, rows.size() * keys_);
        continue;
      }
      const std::int64_t first = masks_[index].offset(head, rows.begin);
      for (std::int64_t row = 0; row < rows.size(); ++row) {
        mask_row(step.mask, call.input(step.mask.mask_input), first + row * masks_[index].row_stride(),
                 scores + row * keys_);
      }
    }
    for (float* row = scores; row != scores + rows.size() * keys_; row += keys_) {
      if (!loops_.softmax(row, row, keys_) && form_.zeroes_nan) {
        std::fill_n(row, keys_, 0.0F);
      }
    }
  }

  void mask_row(const kit::ScoreStep& step, kit::Tensor mask, std::int64_t offset, float* row) const {
    if (step.kind == kit::ScoreStep::Kind::add) {
      add_({{row, mask.data<float>() + offset}, row, keys_});
      return;
    }
    const bool filled_flag = step.kind == kit::ScoreStep::Kind::fill_where;
    std::transform(row, row + keys_, mask.data<std::uint8_t>() + offset, row,
                   [=, filler = step.number](float score, std::uint8_t flag) {
                     return (flag != 0) == filled_flag ? filler : score;
                   });
  }

  const RowLoops& loops_ = row_loops();
  Loop add_ = float_loop("Add");
  QuantizedAttention form_;
  Epilogue epilogue_;
  std::vector<MatrixStack> stacks_;  ///< For each role.
  std::vector<MatrixStack> masks_;   ///< For each step.
  std::int64_t heads_;               ///< Of the whole batch.
  std::int64_t queries_;
  std::int64_t depth_;
  std::int64_t keys_;
  std::int64_t features_;
  int threads_;
  std::int64_t chunks_;     ///< Into which the queries of a head are cut.
  std::int64_t parts_ = 1;  ///< Tasks for each head.
  ScratchArray<std::byte> packed_keys_;
  ScratchArray<std::byte> packed_values_;
  ScratchArray<std::byte> left_;  ///< The queries, and then the weights.
  ScratchArray<float> scores_;
};

}  // namespace

kit::KernelSteps quantized_attention_steps(QuantizedAttention attention) {
  return {.prepare = [form = std::move(attention)](const kit::Preparation& node) {
    return std::make_unique<PreparedQuantizedAttention>(node, form);
  }};
}

}  // namespace tenon::cpu
