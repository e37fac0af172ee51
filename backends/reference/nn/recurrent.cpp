// RNN, GRU and LSTM: one walk along each sequence, with three kinds of cell.
#include <algorithm>
#include <limits>
#include <numeric>

#include "elements.hpp"
#include "nn/kernels.hpp"
#include "tenon/kit/recurrent.hpp"

namespace tenon::reference::nn {
namespace {

/// One of the equal parts of an operand along its first axis, or `count` zeros if it is omitted.
Doubles part_of(kit::Tensor operand, std::int64_t part, std::int64_t count) {
  return operand ? read_range<double>(operand, part * count, count) : Doubles(count);
}

/// The parameters of one direction.
class Layer {
 public:
  Layer(const kit::Call& call, std::int64_t direction)
      : node_(call.node()),
        size_(node_.integer("hidden_size")),
        rows_(call.input(1).size(1)),
        limit_(node_.has("clip") ? node_.real("clip") : std::numeric_limits<double>::infinity()),
        weight_(part_of(call.input(1), direction, rows_ * call.input(1).size(2))),
        recurrence_(part_of(call.input(2), direction, rows_ * size_)),
        bias_(part_of(call.input(3), direction, 2 * rows_)),
        peepholes_(part_of(call.input(7), direction, 3 * size_)),
        activations_(kit::gate_functions(node_, direction)) {}

  kit::Node node() const { return node_; }
  std::int64_t size() const { return size_; }

  /// What the input, and the hidden state, add to one unit of a gate, each with its own bias.
  double from_input(std::int64_t gate, std::int64_t unit, const Doubles& input) const {
    const std::int64_t row = (gate * size_) + unit;
    return std::inner_product(input.begin(), input.end(), weight_.begin() + (row * std::ssize(input)), bias_[row]);
  }
  double from_hidden(std::int64_t gate, std::int64_t unit, const Doubles& hidden) const {
    const std::int64_t row = (gate * size_) + unit;
    return std::inner_product(hidden.begin(), hidden.end(), recurrence_.begin() + (row * size_), bias_[rows_ + row]);
  }
  double from_both(std::int64_t gate, std::int64_t unit, const Doubles& input, const Doubles& hidden) const {
    return from_input(gate, unit, input) + from_hidden(gate, unit, hidden);
  }
  double peephole(std::int64_t gate, std::int64_t unit) const { return peepholes_[(gate * size_) + unit]; }

  const kit::GateFunction& activation(std::size_t index) const { return activations_[index]; }
  double clip_and_activate(std::size_t index, double value) const {
    return activations_[index](std::clamp(value, -limit_, limit_));
  }

 private:
  kit::Node node_;
  std::int64_t size_;
  std::int64_t rows_;
  double limit_;
  Doubles weight_;
  Doubles recurrence_;
  Doubles bias_;
  Doubles peepholes_;
  kit::GateFunctions activations_;
};

/// Gives the next hidden state. Only LSTM uses the cell state.
using Cell = Doubles (*)(const Layer& layer, const Doubles& input, const Doubles& hidden, Doubles& cell);

Doubles gate_values(const Layer& layer, std::int64_t gate, const Doubles& input, const Doubles& hidden) {
  Doubles values(layer.size());
  for (std::int64_t unit = 0; unit < layer.size(); ++unit) {
    values[unit] = layer.clip_and_activate(0, layer.from_both(gate, unit, input, hidden));
  }
  return values;
}

Doubles rnn_cell(const Layer& layer, const Doubles& input, const Doubles& hidden, Doubles& /*cell*/) {
  return gate_values(layer, 0, input, hidden);
}

Doubles gru_cell(const Layer& layer, const Doubles& input, const Doubles& hidden, Doubles& /*cell*/) {
  const bool resets_last = layer.node().flag("linear_before_reset");
  const Doubles update = gate_values(layer, 0, input, hidden);
  const Doubles reset = gate_values(layer, 1, input, hidden);
  Doubles remembered(layer.size());
  std::ranges::transform(reset, hidden, remembered.begin(), std::multiplies());
  Doubles next(layer.size());
  for (std::int64_t unit = 0; unit < layer.size(); ++unit) {
    const double recalled =
        resets_last ? reset[unit] * layer.from_hidden(2, unit, hidden) : layer.from_hidden(2, unit, remembered);
    const double candidate = layer.clip_and_activate(1, layer.from_input(2, unit, input) + recalled);
    next[unit] = ((1 - update[unit]) * candidate) + (update[unit] * hidden[unit]);
  }
  return next;
}

/// The gates are stored as input, output, forget and candidate.
Doubles lstm_cell(const Layer& layer, const Doubles& input, const Doubles& hidden, Doubles& cell) {
  const bool is_coupled = layer.node().flag("input_forget");
  Doubles next(layer.size());
  for (std::int64_t unit = 0; unit < layer.size(); ++unit) {
    const auto gate = [&](std::int64_t index) {
      const double seen = layer.peephole(index, unit) * cell[unit];
      return layer.clip_and_activate(0, layer.from_both(index, unit, input, hidden) + seen);
    };
    const double admitted = gate(0);
    const double retained = is_coupled ? 1 - admitted : gate(2);
    const double candidate = layer.clip_and_activate(1, layer.from_both(3, unit, input, hidden));
    cell[unit] = (retained * cell[unit]) + (admitted * candidate);
    next[unit] = gate(1) * layer.activation(2)(cell[unit]);
  }
  return next;
}

void store_row(kit::Tensor output, std::int64_t row, const Doubles& values) {
  if (output) {
    write<double>(output, row * std::ssize(values), values);
  }
}

void run_sequence(const kit::Call& call, const Layer& layer, Cell advance, std::int64_t direction,
                  std::int64_t sample) {
  const kit::RecurrentRows rows(call.node());
  const std::int64_t length = call.input(4) ? read_one<std::int64_t>(call.input(4), sample) : rows.steps;
  if (length < 0 || length > rows.steps) {
    kit::invalid("sequence_lens must be from 0 to ", rows.steps, ", got ", length);
  }
  const bool is_reversed = direction == 1 || call.node().text("direction") == "reverse";
  const std::int64_t state = rows.state(direction, sample);
  const Doubles zeros(layer.size());
  Doubles hidden = part_of(call.input(5), state, layer.size());
  Doubles cell = part_of(call.input(6), state, layer.size());
  for (std::int64_t turn = 0; turn < length; ++turn) {
    const std::int64_t step = is_reversed ? length - 1 - turn : turn;
    hidden = advance(layer, part_of(call.input(0), rows.input(step, sample), call.input(0).size(2)), hidden, cell);
    store_row(call.output(0), rows.output(step, direction, sample), hidden);
  }
  for (std::int64_t step = length; step < rows.steps; ++step) {
    store_row(call.output(0), rows.output(step, direction, sample), zeros);
  }
  store_row(call.output(1), state, length > 0 ? hidden : zeros);
  store_row(call.output(2), state, length > 0 ? cell : zeros);
}

void recur(const kit::Call& call, Cell advance) {
  const kit::RecurrentRows rows(call.node());
  for (std::int64_t direction = 0; direction < rows.directions; ++direction) {
    const Layer layer(call, direction);
    call.host().parallel_for(rows.batch, [&](std::int64_t sample, int /*worker*/) {
      run_sequence(call, layer, advance, direction, sample);
    });
  }
}

}  // namespace

void add_recurrent_kernels(kit::Registry& registry) {
  registry.kernel("RNN", [](const kit::Call& call) { recur(call, rnn_cell); });
  registry.kernel("GRU", [](const kit::Call& call) { recur(call, gru_cell); });
  registry.kernel("LSTM", [](const kit::Call& call) { recur(call, lstm_cell); });
}

}  // namespace tenon::reference::nn
