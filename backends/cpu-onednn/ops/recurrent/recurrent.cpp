// Multiplies all inputs at once, then steps through time with the hidden units shared between threads.
#include "ops/recurrent/recurrent.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/scratch.hpp"
#include "gemm/blocks.hpp"
#include "gemm/int8_weights.hpp"
#include "int8/dynamic.hpp"
#include "int8/parameters.hpp"
#include "layouts/widened.hpp"
#include "ops/recurrent/cells.hpp"

namespace tenon::cpu {
namespace {

enum Input : std::uint8_t { sequence, weight, recurrence, bias, lengths, first_hidden, first_cell, peepholes };
/// DynamicQuantizeLSTM has these as well. The zero points follow each.
enum ScaleInput : std::uint8_t { weight_scale = 8, recurrence_scale = 10 };
enum Output : std::uint8_t { all_hidden, last_hidden, last_cell };
enum class CellKind : std::uint8_t { plain, lstm, gru_linear_before_reset, gru_after_reset };

constexpr std::size_t gru_candidate = 2;

/// ONNX Runtime's LSTM with 8-bit weights, stored as [directions, inputs, gates]. It quantizes the whole sequence
/// dynamically, and the hidden state at each step.
constexpr const char* quantized_lstm = "DynamicQuantizeLSTM";

bool is_lstm(kit::Node node) { return node.is("LSTM") || node.op() == quantized_lstm; }

/// The scales or zero points of one direction, for each column. The input has one for each direction, or a row.
std::optional<std::vector<float>> direction_numbers(kit::Node node, std::size_t input, std::int64_t direction) {
  const kit::Tensor operand = node.input(input);
  const std::int64_t directions = node.input(weight).size(0);
  const std::int64_t columns = node.input(weight).size(2);
  if (!operand.is_constant() || operand.rank() < 1 || operand.size(0) != directions ||
      (operand.count() != directions && operand.count() != directions * columns)) {
    return std::nullopt;
  }
  const std::vector<float> numbers = constant_numbers(node, operand).value();
  if (operand.count() == directions) {
    return std::vector<float>(columns, numbers[direction]);
  }
  return std::vector<float>(numbers.begin() + direction * columns, numbers.begin() + (direction + 1) * columns);
}

bool has_default_activations(kit::Node node) {
  if (!node.has("activations")) {
    return true;
  }
  const std::size_t per_direction = is_lstm(node) ? 3 : (node.is("GRU") ? 2 : 1);
  const std::vector<std::string_view> names = node.texts("activations");
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] != (per_direction > 1 && index % per_direction == 0 ? "Sigmoid" : "Tanh")) {
      return false;
    }
  }
  return true;
}

kit::Refusal refuse(kit::Node node) {
  for (const Input input : {weight, recurrence, bias}) {
    if (node.input(input) && (!node.input(input).is_constant() || node.input(input).count() == 0)) {
      return "the weights and the bias must be constants that are not empty";
    }
  }
  if (!has_default_activations(node) || node.has("clip") || node.input(peepholes) ||
      (is_lstm(node) && node.flag("input_forget"))) {
    return "takes the default activations, without clip, peepholes or input_forget";
  }
  for (std::size_t input = weight_scale; input < node.input_count(); ++input) {
    if (!direction_numbers(node, input, 0)) {
      return "the scales and zero points must be constants, for each direction or each of its columns";
    }
  }
  if (node.op() == quantized_lstm &&
      std::max(node.input(weight).size(1), node.input(recurrence).size(1)) > most_int8_terms) {
    return "its sums might not fit in int32";
  }
  return refuse_unless_float(node);
}

struct Direction {
  bool is_reverse;
  std::shared_ptr<const Weights> input_weights;
  std::vector<std::shared_ptr<const Weights>> gate_weights;
  std::vector<float> bias;            ///< Of the input and of the recurrence together.
  std::vector<float> candidate_bias;  ///< The part that a GRU may apply its reset gate to.
};

struct Layer {
  CellKind kind;
  bool is_quantized;
  std::int64_t features;
  std::int64_t units;
  std::int64_t gate_columns;
  std::vector<Direction> directions;
};

class PreparedLayer final : public kit::Prepared {
 public:
  PreparedLayer(const kit::Preparation& node, const Layer& layer)
      : layer_(layer),
        is_batch_first_(!layer.is_quantized && node.flag("layout")),
        steps_(node.input(sequence).size(is_batch_first_ ? 1 : 0)),
        batch_(node.input(sequence).size(is_batch_first_ ? 0 : 1)),
        directions_(std::ssize(layer.directions)),
        threads_(node.host().thread_count()),
        input_blocks_(steps_ * batch_, layer.gate_columns,
                      useful_threads(1, steps_ * batch_, layer.gate_columns, layer.features, threads_)) {
    const int step_threads = useful_threads(directions_, batch_, layer.gate_columns, layer.units, threads_);
    parts_ = std::clamp<std::int64_t>(step_threads / directions_, 1, divide_up(layer.units, width_));
    compute_in_float32(node);
    for (const Input input : {weight, recurrence, bias}) {
      if (node.input(input)) {
        node.skip_input(input);
      }
    }
    node.skip_inputs_from(weight_scale);
    // One array for each direction.
    const auto copies = static_cast<int>(directions_);
    ScratchPlan scratch;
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
    load_state(call, call.input(first_hidden), hidden_[0]);
    load_state(call, call.input(first_cell), extra_);
    const float* const floats = call.input(sequence).data<float>();
    const Source inputs = layer_.is_quantized
                              ? quantizer_.run(call, floats, quantized_inputs_.in(call), call.input(sequence).count())
                              : floats;
    call.host().parallel_for(directions_ * input_blocks_.count(), [&](std::int64_t task, int /*worker*/) {
      project_inputs(call, inputs, static_cast<int>(task / input_blocks_.count()),
                     input_blocks_[task % input_blocks_.count()]);
    });
    const std::int64_t phases = steps_ * phases_per_step();
    if (parts_ == 1) {
      call.host().parallel_for(directions_, [&](std::int64_t direction, int worker) {
        for (std::int64_t phase = 0; phase < phases; ++phase) {
          advance(call, static_cast<int>(direction), phase, 0, worker);
        }
      });
    }
    for (std::int64_t phase = 0; parts_ > 1 && phase < phases; ++phase) {
      call.host().parallel_for(directions_ * parts_, [&](std::int64_t task, int worker) {
        advance(call, static_cast<int>(task / parts_), phase, task % parts_, worker);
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

  void project_inputs(const kit::Call& call, const Source& inputs, int direction, const Block& block) const {
    const Direction& weights = layer_.directions[direction];
    const Gemm gemm{.depth = layer_.features,
                    .left = inputs,
                    .left_stride = layer_.features,
                    .result = gates_.in(call, direction),
                    .result_stride = layer_.gate_columns,
                    .scale = inputs.quantization.scale,
                    .bias = weights.bias.data()};
    weights.input_weights->multiply(block.of(gemm), block.first_column);
  }

  void advance(const kit::Call& call, int direction, std::int64_t phase, std::int64_t part, int worker) const {
    const Direction& weights = layer_.directions[direction];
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

class Recurrent final : public kit::Kernel {
 public:
  explicit Recurrent(kit::Node node) {
    const bool is_quantized = node.op() == quantized_lstm;
    const std::int64_t depth_axis = is_quantized ? 1 : 2;
    layer_ = {kind_of(node), is_quantized, node.input(weight).size(depth_axis), node.input(recurrence).size(depth_axis),
              node.input(weight).size(3 - depth_axis)};
    for (std::int64_t index = 0; index < node.input(weight).size(0); ++index) {
      Direction& direction = layer_.directions.emplace_back(index == 1 || node.text("direction") == "reverse");
      if (is_quantized) {
        pack_int8(node, index, direction);
      } else {
        pack_floats(node, index, direction);
      }
      add_biases(node, index, direction);
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    if (node.input(sequence).count() == 0) {
      kit::unsupported("the input is empty");
    }
    return std::make_unique<PreparedLayer>(node, layer_);
  }

 private:
  static CellKind kind_of(kit::Node node) {
    if (node.is("GRU")) {
      return node.flag("linear_before_reset") ? CellKind::gru_linear_before_reset : CellKind::gru_after_reset;
    }
    return is_lstm(node) ? CellKind::lstm : CellKind::plain;
  }

  void pack_floats(kit::Node node, std::int64_t index, Direction& direction) const {
    const auto& [kind, is_quantized, features, units, columns, directions] = layer_;
    direction.input_weights =
        pack_float_weights({node, node.input(weight), features, columns, true, index * columns * features});
    for (std::int64_t first = 0; first < columns; first += units) {
      direction.gate_weights.push_back(
          pack_float_weights({node, node.input(recurrence), units, units, true, (index * columns + first) * units}));
    }
  }

  void pack_int8(kit::Node node, std::int64_t index, Direction& direction) const {
    const auto& [kind, is_quantized, features, units, columns, directions] = layer_;
    const auto numbers = [&](std::size_t input) { return direction_numbers(node, input, index).value(); };
    direction.input_weights =
        pack_int8_weights({node, node.input(weight), features, columns, false, index * features * columns},
                          numbers(weight_scale), numbers(weight_scale + 1));
    const ConstantMatrix matrix{node, node.input(recurrence), units, columns, false, index * units * columns};
    const std::vector<float> scales = numbers(recurrence_scale);
    const std::vector<float> zero_points = numbers(recurrence_scale + 1);
    for (std::int64_t first = 0; first < columns; first += units) {
      direction.gate_weights.push_back(pack_int8_columns(matrix, first, std::span(scales).subspan(first, units),
                                                         std::span(zero_points).subspan(first, units)));
    }
  }

  void add_biases(kit::Node node, std::int64_t index, Direction& direction) const {
    const std::int64_t columns = layer_.gate_columns;
    const std::vector<float> given =
        node.input(bias) ? float_constant(node, node.input(bias)) : std::vector<float>(2 * (index + 1) * columns);
    const float* const of_input = given.data() + 2 * index * columns;
    const float* const of_recurrence = of_input + columns;
    const std::int64_t summed = columns - (layer_.kind == CellKind::gru_linear_before_reset ? layer_.units : 0);
    direction.bias.assign(of_input, of_input + columns);
    std::transform(of_input, of_input + summed, of_recurrence, direction.bias.begin(), std::plus<>());
    direction.candidate_bias.assign(of_recurrence + summed, of_recurrence + columns);
  }

  Layer layer_;
};

}  // namespace

void add_recurrent_kernels(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* /*backend*/) { return std::make_unique<Recurrent>(node); };
  for (const char* op : {"RNN", "GRU", "LSTM"}) {
    registry.kernel(op, {.supports = refuse, .create = create});
  }
  registry.kernel({"com.microsoft", quantized_lstm}, {.supports = refuse, .create = create});
}

}  // namespace tenon::cpu
