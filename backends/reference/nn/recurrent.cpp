// RNN, GRU and LSTM: one walk along each sequence, with three kinds of cell.
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "elements.hpp"
#include "nn/kernels.hpp"

namespace tenon::reference::nn {
namespace {

struct Activation {
  double operator()(double value) const { return formula(value, alpha.value_or(0), beta.value_or(0)); }

  std::string_view name;
  double (*formula)(double value, double alpha, double beta);
  /// Set, at first to their defaults, if the function takes them.
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};

constexpr std::array<Activation, 11> known_activations{{
    {"relu", [](double x, double, double) { return std::max(x, 0.0); }},
    {"tanh", [](double x, double, double) { return std::tanh(x); }},
    {"sigmoid", [](double x, double, double) { return 1 / (1 + std::exp(-x)); }},
    {"affine", [](double x, double alpha, double beta) { return (alpha * x) + beta; }, 1.0, 0.0},
    {"leakyrelu", [](double x, double alpha, double) { return x < 0 ? alpha * x : x; }, 0.01},
    {"thresholdedrelu", [](double x, double alpha, double) { return x > alpha ? x : 0; }, 1.0},
    {"scaledtanh", [](double x, double alpha, double beta) { return alpha * std::tanh(beta * x); }, 1.0, 1.0},
    {"hardsigmoid", [](double x, double alpha, double beta) { return std::clamp((alpha * x) + beta, 0.0, 1.0); }, 0.2,
     0.5},
    {"elu", [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; }, 1.0},
    {"softsign", [](double x, double, double) { return x / (1 + std::abs(x)); }},
    {"softplus", [](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
}};

/// The functions that take an alpha or a beta draw them from the node's lists in order.
std::vector<Activation> activations_of(kit::Node node, const std::vector<std::string_view>& defaults) {
  std::span<const float> alphas = node.has("activation_alpha") ? node.reals("activation_alpha") : std::span<float>();
  std::span<const float> betas = node.has("activation_beta") ? node.reals("activation_beta") : std::span<float>();
  const auto draw = [](std::optional<double>& setting, std::span<const float>& values) {
    if (setting && !values.empty()) {
      setting = values.front();
      values = values.subspan(1);
    }
  };
  std::vector<Activation> activations;
  for (const std::string_view name : node.has("activations") ? node.texts("activations") : defaults) {
    const auto* known = std::ranges::find_if(known_activations, [name](const Activation& other) {
      return std::ranges::equal(name, other.name, {}, [](unsigned char letter) { return std::tolower(letter); });
    });
    if (known == known_activations.end()) {
      kit::unsupported("no activation function is called ", name);
    }
    Activation& activation = activations.emplace_back(*known);
    draw(activation.alpha, alphas);
    draw(activation.beta, betas);
  }
  return activations;
}

/// One of the equal parts of an operand along its first axis, or `count` zeros if it is omitted.
Doubles part_of(kit::Tensor operand, std::int64_t part, std::int64_t count) {
  return operand ? read_range<double>(operand, part * count, count) : Doubles(count);
}

/// The parameters of one direction.
class Layer {
 public:
  Layer(const kit::Call& call, std::int64_t direction, const std::vector<std::string_view>& default_activations)
      : node_(call.node()),
        size_(node_.integer("hidden_size")),
        rows_(call.input(1).size(1)),
        limit_(node_.has("clip") ? node_.real("clip") : std::numeric_limits<double>::infinity()),
        weight_(part_of(call.input(1), direction, rows_ * call.input(1).size(2))),
        recurrence_(part_of(call.input(2), direction, rows_ * size_)),
        bias_(part_of(call.input(3), direction, 2 * rows_)),
        peepholes_(part_of(call.input(7), direction, 3 * size_)),
        activations_(activations_of(node_, default_activations)) {
    if (direction == 1 && node_.has("activations")) {
      activations_.erase(activations_.begin(), activations_.begin() + std::ssize(default_activations));
    }
  }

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

  const Activation& activation(std::size_t index) const { return activations_[index]; }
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
  std::vector<Activation> activations_;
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

/// Numbers the rows of the operands, under either layout.
struct Rows {
  explicit Rows(const kit::Call& call)
      : batch_first(call.node().flag("layout")),
        steps(call.input(0).size(batch_first ? 1 : 0)),
        batch(call.input(0).size(batch_first ? 0 : 1)),
        directions(call.input(1).size(0)) {}

  std::int64_t input(std::int64_t step, std::int64_t sample) const {
    return batch_first ? (sample * steps) + step : (step * batch) + sample;
  }
  std::int64_t state(std::int64_t direction, std::int64_t sample) const {
    return batch_first ? (sample * directions) + direction : (direction * batch) + sample;
  }
  std::int64_t output(std::int64_t step, std::int64_t direction, std::int64_t sample) const {
    return batch_first ? (input(step, sample) * directions) + direction
                       : (((step * directions) + direction) * batch) + sample;
  }

  bool batch_first;
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t directions;
};

void store_row(kit::Tensor output, std::int64_t row, const Doubles& values) {
  if (output) {
    write<double>(output, row * std::ssize(values), values);
  }
}

void run_sequence(const kit::Call& call, const Layer& layer, Cell advance, std::int64_t direction,
                  std::int64_t sample) {
  const Rows rows(call);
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

void recur(const kit::Call& call, Cell advance, const std::vector<std::string_view>& default_activations) {
  const Rows rows(call);
  for (std::int64_t direction = 0; direction < rows.directions; ++direction) {
    const Layer layer(call, direction, default_activations);
    call.host().parallel_for(rows.batch, [&](std::int64_t sample, int /*worker*/) {
      run_sequence(call, layer, advance, direction, sample);
    });
  }
}

}  // namespace

void add_recurrent_kernels(kit::Registry& registry) {
  registry.kernel("RNN", [](const kit::Call& call) { recur(call, rnn_cell, {"tanh"}); });
  registry.kernel("GRU", [](const kit::Call& call) { recur(call, gru_cell, {"sigmoid", "tanh"}); });
  registry.kernel("LSTM", [](const kit::Call& call) { recur(call, lstm_cell, {"sigmoid", "tanh", "tanh"}); });
}

}  // namespace tenon::reference::nn
