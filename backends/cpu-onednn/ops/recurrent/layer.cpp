// Multiplies all inputs at once, then steps through time with the hidden units shared between threads.
#include "ops/recurrent/layer.hpp"

#include <algorithm>
#include <array>

#include "gemm/blocks.hpp"
#include "int8/dynamic.hpp"
#include "layouts/widened.hpp"
#include "ops/recurrent/cells.hpp"

namespace tenon::cpu::recurrent {
namespace {

class PreparedLayer final : public kit::Prepared {
 public:
  PreparedLayer(const kit::Preparation& node, const Layer& layer, ScratchPlan scratch, FedDirections fed)
      : layer_(layer),
        fed_(std::move(fed)),
        is_batch_first_(!layer.is_quantized && node.flag("layout")),
        steps_(node.input(sequence).size(is_batch_first_ ? 1 : 0)),
        batch_(node.input(sequence).size(is_batch_first_ ? 0 : 1)),
        directions_(node.input(weight).size(0)),
        threads_(node.host().thread_count()),
        input_blocks_(steps_ * batch_, layer.gate_columns,
                      useful_threads(1, steps_ * batch_, layer.gate_columns, layer.features, threads_)) {
    const int step_threads = useful_threads(directions_, batch_, layer.gate_columns, layer.units, threads_);
    parts_ = std::clamp<std::int64_t>(step_threads / directions_, 1, divide_up(layer.units, width_));
    compute_in_float32(node);
    for (const Input input : {weight, recurrence, bias}) {
      if (node.input(input) && !fed_) {
        node.skip_input(input);
      }
    }
    node.skip_inputs_from(weight_scale);
    // One array for each direction.
    const auto copies = static_cast<int>(directions_);
    gates_ = scratch.add(steps_ * batch_ * layer.gate_columns, copies);
    hidden_ = {scratch.add(batch_ * layer.units, copies), scratch.add(batch_ * layer.units, copies)};
    extra_ = scratch.add(batch_ * layer.units, copies);
    if (layer.is_quantized) {
      quantizer_ = {node.host(), scratch};
      quantized_inputs_ = scratch.add<std::byte>(node.input(sequence).count() + dot_bytes);
      quantized_hidden_ = scratch.add<std::byte>(batch_ * layer.units + dot_bytes, threads_);
    }
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    check_lengths(call);
    const std::vector<Direction> fed = fed_ ? fed_(call) : std::vector<Direction>();
    const std::span<const Direction> weights = fed_ ? fed : layer_.directions;
    load_state(call, call.input(first_hidden), hidden_[0]);
    load_state(call, call.input(first_cell), extra_);
    const float* const floats = call.input(sequence).data<float>();
    const Source inputs = layer_.is_quantized
                              ? quantizer_.run(call, floats, quantized_inputs_.in(call), call.input(sequence).count())
                              : floats;
    call.host().parallel_for(directions_ * input_blocks_.count(), [&](std::int64_t task, int /*worker*/) {
      project_inputs(call, weights, inputs, static_cast<int>(task / input_blocks_.count()),
                     input_blocks_[task % input_blocks_.count()]);
    });
    const std::int64_t phases = steps_ * phases_per_step();
    if (parts_ == 1) {
      call.host().parallel_for(directions_, [&](std::int64_t direction, int worker) {
        for (std::int64_t phase = 0; phase < phases; ++phase) {
          advance(call, weights, static_cast<int>(direction), phase, 0, worker);
        }
      });
    }
    for (std::int64_t phase = 0; parts_ > 1 && phase < phases; ++phase) {
      call.host().parallel_for(directions_ * parts_, [&](std::int64_t task, int worker) {
        advance(call, weights, static_cast<int>(task / parts_), phase, task % parts_, worker);
      });
    }
    store_state(call, hidden_[steps_ % 2], call.output(last_hidden));
    store_state(call, extra_, call.output(last_cell));
  }

 private:
  /// A GRU that resets before its last matmul needs every unit's reset gate first.
  std::int64_t phases_per_step() const { return layer_.kind == CellKind::gru_after_reset ? 2 : 1; }

  std::int64_t length_of(const kit::Call& call, std::int64_t row) const {
    return call.input(lengths) ? call.input(lengths).data<std::int32_t>()[row] : steps_;
  }

  void check_lengths(const kit::Call& call) const {
    for (std::int64_t row = 0; row < batch_; ++row) {
      if (const std::int64_t length = length_of(call, row); length < 0 || length > steps_) {
        kit::invalid("sequence_lens must be between 0 and ", steps_, ", got ", length);
      }
    }
  }

  std::int64_t state_offset(int direction, std::int64_t row) const {
    return (is_batch_first_ ? row * directions_ + direction : direction * batch_ + row) * layer_.units;
  }

  /// A sequence of length 0 ends with a state of zeros.
  void load_state(const kit::Call& call, kit::Tensor given, const ScratchArray<float>& state) const {
    for (int direction = 0; direction < directions_; ++direction) {
      for (std::int64_t row = 0; row < batch_; ++row) {
        float* const target = state.in(call, direction) + row * layer_.units;
        if (given && length_of(call, row) > 0) {
          std::copy_n(given.data<float>() + state_offset(direction, row), layer_.units, target);
        } else {
          std::fill_n(target, layer_.units, 0.0F);
        }
      }
    }
  }

  void store_state(const kit::Call& call, const ScratchArray<float>& state, kit::Tensor output) const {
    for (int direction = 0; output && direction < directions_; ++direction) {
      for (std::int64_t row = 0; row < batch_; ++row) {
        std::copy_n(state.in(call, direction) + row * layer_.units, layer_.units,
                    output.data<float>() + state_offset(direction, row));
      }
    }
  }

  void project_inputs(const kit::Call& call, std::span<const Direction> all, const Source& inputs, int direction,
                      const Block& block) const {
    const Direction& weights = all[direction];
    const Gemm gemm{.depth = layer_.features,
                    .left = inputs,
                    .left_stride = layer_.features,
                    .result = gates_.in(call, direction),
                    .result_stride = layer_.gate_columns,
                    .scale = inputs.quantization.scale,
                    .bias = weights.bias.data()};
    weights.input_weights->multiply(block.of(gemm), block.first_column);
  }

  void advance(const kit::Call& call, std::span<const Direction> all, int direction, std::int64_t phase,
               std::int64_t part, int worker) const {
    const Direction& weights = all[direction];
    const std::int64_t units = layer_.units;
    const std::int64_t step = phase / phases_per_step();
    const std::int64_t time = weights.is_reverse ? steps_ - 1 - step : step;
    const std::int64_t panels = divide_up(units, width_);
    const std::int64_t first = panels * part / parts_ * width_;
    const std::int64_t count = std::min(units, panels * (part + 1) / parts_ * width_) - first;
    const std::int64_t row_stride = (is_batch_first_ ? steps_ : 1) * layer_.gate_columns;
    float* const gates = gates_.in(call, direction) + time * (is_batch_first_ ? 1 : batch_) * layer_.gate_columns;
    const float* const hidden = hidden_[step % 2].in(call, direction);
    float* const extra = extra_.in(call, direction);
    // Each part quantizes the state for itself, which costs less than waiting for another to do so.
    const Source state =
        layer_.is_quantized ? quantize_dynamically(hidden, quantized_hidden_.in(call, worker), batch_ * units) : hidden;

    const bool only_resets = layer_.kind == CellKind::gru_after_reset && phase % 2 == 0;
    const std::size_t gate_count = weights.gate_weights.size();
    for (std::size_t turn = 0; turn < gate_count; ++turn) {
      // Each step starts with the weights that the last one ended with, which are still in cache when not all fit.
      const std::size_t gate = step % 2 == 0 ? turn : gate_count - 1 - turn;
      float* const sums = gates + gate * units;
      Gemm gemm{batch_, units, units, state, units, sums, row_stride, state.quantization.scale, nullptr, sums};
      if (layer_.kind == CellKind::gru_linear_before_reset && gate == gru_candidate) {
        gemm = {batch_, units, units, hidden, units, extra, units, 1, weights.candidate_bias.data()};
      } else if (layer_.kind == CellKind::gru_after_reset) {
        if (only_resets == (gate == gru_candidate)) {
          continue;
        }
        gemm.left = only_resets ? hidden : extra;
      }
      weights.gate_weights[gate]->multiply(gemm.column_range(first, count), first);
    }

    for (std::int64_t row = 0; row < batch_; ++row) {
      const std::int64_t offset = row * units + first;
      const Units slice{count,
                        gates + row * row_stride + first,
                        units,
                        hidden + offset,
                        hidden_[(step + 1) % 2].in(call, direction) + offset,
                        extra + offset};
      if (only_resets) {
        cells_.gru_reset(slice);
      } else {
        finish_step(call, slice, time < length_of(call, row), output_offset(direction, time, row) + first);
      }
    }
  }

  std::int64_t output_offset(int direction, std::int64_t time, std::int64_t row) const {
    return layer_.units * (is_batch_first_ ? (row * steps_ + time) * directions_ + direction
                                           : (time * directions_ + direction) * batch_ + row);
  }

  /// Past its length, a sequence keeps its state and gives zeros.
  void finish_step(const kit::Call& call, const Units& slice, bool is_active, std::int64_t offset) const {
    if (is_active) {
      const std::array by_kind{cells_.plain, cells_.lstm, cells_.gru_linear_before_reset, cells_.gru_after_reset};
      by_kind[static_cast<std::size_t>(layer_.kind)](slice);
    } else {
      std::copy_n(slice.hidden, slice.count, slice.next_hidden);
    }
    if (const kit::Tensor output = call.output(all_hidden); output && is_active) {
      std::copy_n(slice.next_hidden, slice.count, output.data<float>() + offset);
    } else if (output) {
      std::fill_n(output.data<float>() + offset, slice.count, 0.0F);
    }
  }

  const Layer& layer_;
  FedDirections fed_;
  const Cells& cells_ = cells();
  std::int64_t width_ = gemm_format().panel_width;
  bool is_batch_first_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t directions_;
  int threads_;
  Blocks input_blocks_;
  std::int64_t parts_ = 1;  ///< Into which the units of one direction are cut.
  ScratchArray<float> gates_;
  std::array<ScratchArray<float>, 2> hidden_;  ///< Read and written in turns.
  ScratchArray<float> extra_;
  DynamicQuantizer quantizer_;
  ScratchArray<std::byte> quantized_inputs_;
  ScratchArray<std::byte> quantized_hidden_;
};

}  // namespace

std::unique_ptr<kit::Prepared> prepare_layer(const kit::Preparation& node, const Layer& layer, ScratchPlan scratch,
                                             FedDirections fed) {
  return std::make_unique<PreparedLayer>(node, layer, scratch, std::move(fed));
}

}  // namespace tenon::cpu::recurrent
