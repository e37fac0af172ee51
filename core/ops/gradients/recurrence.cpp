// RNN, GRU and LSTM are differentiated through their steps, written out one by one.
#include <algorithm>
#include <cctype>
#include <functional>
#include <span>
#include <string>

#include "core/graph/remedies.hpp"
#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

using Activation = std::function<Term(const Term&)>;

/// The functions that take an alpha or a beta draw them from one of the node's lists, in order.
class Settings {
 public:
  Settings(const Attributes& attributes, const char* name)
      : left_(attributes.has(name) ? std::span(attributes.floats(name)) : std::span<const float>()) {}

  float next(float fallback) { return left_.empty() ? fallback : std::exchange(left_, left_.subspan(1)).front(); }

 private:
  std::span<const float> left_;
};

Activation activation_named(std::string name, Settings& alphas, Settings& betas) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto standard = [](std::string op, Attributes attributes = {}) -> Activation {
    return
        [op = std::move(op), attributes = std::move(attributes)](const Term& x) { return x.then(op, {}, attributes); };
  };
  if (name == "affine") {
    return [alpha = alphas.next(1), beta = betas.next(0)](const Term& x) { return (alpha * x) + beta; };
  }
  if (name == "scaledtanh") {
    return [alpha = alphas.next(1), beta = betas.next(1)](const Term& x) { return alpha * (beta * x).then("Tanh"); };
  }
  if (name == "hardsigmoid") {
    return standard("HardSigmoid", {{"alpha", alphas.next(0.2F)}, {"beta", betas.next(0.5F)}});
  }
  if (name == "leakyrelu") {
    return standard("LeakyRelu", {{"alpha", alphas.next(0.01F)}});
  }
  if (name == "thresholdedrelu" || name == "elu") {
    return standard(name == "elu" ? "Elu" : "ThresholdedRelu", {{"alpha", alphas.next(1)}});
  }
  name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
  return standard(name);
}

std::vector<Activation> activations_of(const Node& node, std::vector<std::string> names, std::int64_t direction) {
  const std::int64_t skipped = node.attributes.has("activations") ? direction * std::ssize(names) : 0;
  if (node.attributes.has("activations")) {
    names = node.attributes.texts("activations");
  }
  Settings alphas(node.attributes, "activation_alpha");
  Settings betas(node.attributes, "activation_beta");
  std::vector<Activation> activations;
  activations.reserve(names.size());
  for (const std::string& name : names) {
    activations.push_back(activation_named(name, alphas, betas));
  }
  return {activations.begin() + skipped, activations.end()};
}

std::vector<Term> split(const Term& value, std::int64_t axis, std::int64_t count) {
  std::vector<Term> parts;
  for (const ValueId part : value.builder().ops("Split", {value.id()}, static_cast<std::size_t>(count),
                                                {{"axis", axis}, {"num_outputs", count}})) {
    parts.emplace_back(value.builder(), part);
  }
  return parts;
}

/// The slices along the first axis, without it.
std::vector<Term> unstacked(const Term& value, std::int64_t count) {
  std::vector<Term> parts = split(value, 0, count);
  for (Term& part : parts) {
    part = part.then("Squeeze", {part.integers({0})});
  }
  return parts;
}

Term stacked(std::vector<Term> parts, std::int64_t axis) {
  for (Term& part : parts) {
    part = unsqueezed(part, {axis});
  }
  return parts.front().then("Concat", {parts.begin() + 1, parts.end()}, {{"axis", axis}});
}

/// The parameters of one direction, by gate.
struct Layer {
  const Attributes& attributes;
  std::vector<Activation> activations;
  std::vector<Term> weights;
  std::vector<Term> recurrences;
  std::vector<Term> biases;     ///< Those of the input, then those of the hidden state; or none.
  std::vector<Term> peepholes;  ///< Or none.

  Term product(const Term& rows, const Term& matrix, std::size_t bias) const {
    return rows.then("Gemm", {matrix, biases.empty() ? omitted(rows) : biases[bias]}, {{"transB", 1}});
  }
  Term from_input(std::size_t gate, const Term& input) const { return product(input, weights[gate], gate); }
  Term from_hidden(std::size_t gate, const Term& hidden) const {
    return product(hidden, recurrences[gate], weights.size() + gate);
  }
  Term from_both(std::size_t gate, const Term& input, const Term& hidden) const {
    return from_input(gate, input) + from_hidden(gate, hidden);
  }
  Term clip_and_activate(std::size_t index, const Term& sum) const {
    if (!attributes.has("clip")) {
      return activations[index](sum);
    }
    const double limit = attributes.number("clip");
    return activations[index](sum.then("Clip", {sum.number(-limit), sum.number(limit)}));
  }
};

/// The hidden state, and for LSTM the cell state.
using State = std::vector<Term>;

State rnn_step(const Layer& layer, const Term& input, const State& state) {
  return {layer.clip_and_activate(0, layer.from_both(0, input, state[0]))};
}

State gru_step(const Layer& layer, const Term& input, const State& state) {
  const Term& hidden = state[0];
  const Term update = layer.clip_and_activate(0, layer.from_both(0, input, hidden));
  const Term reset = layer.clip_and_activate(0, layer.from_both(1, input, hidden));
  const Term recalled = layer.attributes.flag("linear_before_reset") ? reset * layer.from_hidden(2, hidden)
                                                                     : layer.from_hidden(2, reset * hidden);
  const Term candidate = layer.clip_and_activate(1, layer.from_input(2, input) + recalled);
  return {candidate + (update * (hidden - candidate))};
}

/// The gates are stored as input, output, forget and candidate.
State lstm_step(const Layer& layer, const Term& input, const State& state) {
  const auto gate = [&](std::size_t index, const Term& seen) {
    const Term sum = layer.from_both(index, input, state[0]);
    return layer.clip_and_activate(0, layer.peepholes.empty() ? sum : sum + (layer.peepholes[index] * seen));
  };
  const Term admitted = gate(0, state[1]);
  const Term retained = layer.attributes.flag("input_forget") ? admitted.number(1) - admitted : gate(2, state[1]);
  const Term cell =
      (retained * state[1]) + (admitted * layer.clip_and_activate(1, layer.from_both(3, input, state[0])));
  return {gate(1, cell) * layer.activations[2](cell), cell};
}

struct Cell {
  State (*step)(const Layer&, const Term& input, const State&);
  std::int64_t gate_count;
  std::size_t state_count;
  std::vector<std::string> default_activations;
};

class Unroller {
 public:
  Unroller(Builder& builder, const Node& node, const Cell& cell)
      : builder_(builder),
        node_(node),
        cell_(cell),
        time_axis_(node.attributes.flag("layout") ? 1 : 0),
        directions_(node.attributes.text("direction") == "bidirectional" ? 2 : 1),
        inputs_(unstacked(time_first(input(0)), builder.shape(node.input(0))[time_axis_].constant())) {}

  std::vector<ValueId> run() const {
    std::vector<std::vector<Term>> by_output(1 + cell_.state_count);
    for (std::int64_t direction = 0; direction < directions_; ++direction) {
      const std::vector<Term> results = walk(direction);
      for (std::size_t output = 0; output < results.size(); ++output) {
        by_output[output].push_back(results[output]);
      }
    }
    std::vector<ValueId> outputs{stacked(by_output[0], time_axis_ + 1).id()};
    for (const std::vector<Term>& states : std::span(by_output).subspan(1)) {
      outputs.push_back(stacked(states, time_axis_).id());
    }
    return outputs;
  }

 private:
  Term input(std::size_t position) const { return {builder_, node_.input(position)}; }
  bool has(std::size_t position) const { return node_.input(position) != no_value; }
  Term time_first(const Term& value) const { return with_axes_moved(value, time_axis_, 0); }

  std::vector<Term> parameters(std::size_t position, std::int64_t direction, std::int64_t count) const {
    return has(position) ? split(unstacked(input(position), directions_)[direction], 0, count) : std::vector<Term>();
  }

  Term initial(std::size_t position, std::int64_t direction) const {
    if (has(position)) {
      return unstacked(time_first(input(position)), directions_)[direction];
    }
    return filled(joined({sizes_of(inputs_[0], 0, 1), sizes_of(input(2), 2, 3)}), input(0).dtype(), 0);
  }

  /// The value for the sequences that reach this step, and `fallback` for the others.
  Term within_length(std::int64_t step, const Term& value, const Term& fallback) const {
    return has(4) ? where(unsqueezed(input(4), {1}) > static_cast<double>(step), value, fallback) : value;
  }

  /// The hidden states of all steps, then the last state.
  std::vector<Term> walk(std::int64_t direction) const {
    const Layer layer{node_.attributes,
                      activations_of(node_, cell_.default_activations, direction),
                      parameters(1, direction, cell_.gate_count),
                      parameters(2, direction, cell_.gate_count),
                      parameters(3, direction, 2 * cell_.gate_count),
                      parameters(7, direction, 3)};
    const bool is_reversed = direction == 1 || node_.attributes.text("direction") == "reverse";
    const Term zero = input(0).number(0);
    State state;
    for (std::size_t part = 0; part < cell_.state_count; ++part) {
      state.push_back(initial(5 + part, direction));
    }
    std::vector<Term> hidden(inputs_.size(), zero);
    for (std::int64_t turn = 0; turn < std::ssize(inputs_); ++turn) {
      const std::int64_t step = is_reversed ? std::ssize(inputs_) - 1 - turn : turn;
      const State next = cell_.step(layer, inputs_[step], state);
      hidden[step] = within_length(step, next[0], zero);
      for (std::size_t part = 0; part < state.size(); ++part) {
        state[part] = within_length(step, next[part], state[part]);
      }
    }
    std::vector<Term> results{stacked(hidden, time_axis_)};
    for (const Term& last : state) {
      results.push_back(within_length(0, last, zero));
    }
    return results;
  }

  Builder& builder_;
  const Node& node_;
  const Cell& cell_;
  std::int64_t time_axis_;
  std::int64_t directions_;
  std::vector<Term> inputs_;  ///< By step.
};

Gradient through_steps(Cell cell) {
  return [cell = std::move(cell)](Backward& backward) {
    const Dim steps = backward.builder().shape(backward.node().input(0))[backward.attributes().flag("layout") ? 1 : 0];
    if (!steps.is_constant()) {
      unsupported("its gradient needs a fixed number of steps, got {}; pin that dimension {}", steps,
                  how_to_pin_dimension());
    }
    if (steps.constant() > 0) {
      backward.go_through([&cell](Builder& builder, const Node& node) { return Unroller(builder, node, cell).run(); });
    }
  };
}

}  // namespace

void of_recurrence(OpRegistry& registry) {
  registry.set_gradient("RNN", through_steps({rnn_step, 1, 1, {"tanh"}}));
  registry.set_gradient("GRU", through_steps({gru_step, 3, 1, {"sigmoid", "tanh"}}));
  registry.set_gradient("LSTM", through_steps({lstm_step, 4, 2, {"sigmoid", "tanh", "tanh"}}));
}

}  // namespace tenon::derivatives
