// RNN, GRU and LSTM are differentiated through their steps: written out one by one, or as a Scan if their number is
// open.
#include <algorithm>
#include <cctype>
#include <functional>
#include <span>
#include <string>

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
  Unroller(Builder& builder, const Node& node, const Cell& cell, const Scanner& scanner)
      : builder_(builder),
        node_(node),
        cell_(cell),
        scanner_(scanner),
        time_axis_(node.attributes.flag("layout") ? 1 : 0),
        directions_(node.attributes.text("direction") == "bidirectional" ? 2 : 1),
        steps_(builder.shape(node.input(0))[time_axis_]),
        inputs_(time_first(input(0))) {}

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
    return filled(joined({sizes_of(inputs_, 1, 2), sizes_of(input(2), 2, 3)}), input(0).dtype(), 0);
  }

  /// Which sequences reach a step, as a column; nothing if all have every step.
  std::optional<Term> reaching(const Term& step) const {
    return has(4) ? std::optional(unsqueezed(input(4), {1}).as(DType::int64).then("Greater", {step})) : std::nullopt;
  }

  /// Returns the next state and then the step's output. A sequence that has ended keeps its state, and gives zeros.
  State advance(const Layer& layer, const Term& slice, const State& state, const std::optional<Term>& reaches) const {
    State next = cell_.step(layer, slice, state);
    next.push_back(reaches ? where(*reaches, next[0], slice.number(0)) : next[0]);
    for (std::size_t part = 0; reaches && part < state.size(); ++part) {
      next[part] = where(*reaches, next[part], state[part]);
    }
    return next;
  }

  /// These two return the last state, and then the outputs of all steps.
  State unrolled(const Layer& layer, State state, bool is_reversed) const {
    const std::vector<Term> slices = unstacked(inputs_, steps_.constant());
    std::vector<Term> outputs = slices;
    for (std::int64_t turn = 0; turn < std::ssize(slices); ++turn) {
      const std::int64_t step = is_reversed ? std::ssize(slices) - 1 - turn : turn;
      state = advance(layer, slices[step], state, reaching(inputs_.integers({step})));
      outputs[step] = state.back();
      state.pop_back();
    }
    state.push_back(stacked(outputs, 0));
    return state;
  }

  State scanned(const Layer& layer, State state, bool is_reversed) const {
    ScanRequest request{.states = std::move(state), .sliced = {inputs_}, .is_reversed = is_reversed};
    const Term count = as_scalar(sizes_of(inputs_, 0, 1));
    if (const std::optional<Term> reaches =
            reaching(unsqueezed(count.number(0).then("Range", {count, count.number(1)}), {1, 2}))) {
      request.sliced.push_back(*reaches);
    }
    constexpr std::array lists{&Layer::weights, &Layer::recurrences, &Layer::biases, &Layer::peepholes};
    for (const auto list : lists) {
      std::ranges::copy(layer.*list, std::back_inserter(request.captured));
    }
    request.step = [&](const State& before, const std::vector<Term>& slices, const std::vector<Term>& captured) {
      Layer inside = layer;
      auto next = captured.begin();
      for (const auto list : lists) {
        std::ranges::generate(inside.*list, [&] { return *next++; });
      }
      return advance(inside, slices[0], before, slices.size() > 1 ? std::optional(slices[1]) : std::nullopt);
    };
    return scanner_(request);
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
    State state;
    for (std::size_t part = 0; part < cell_.state_count; ++part) {
      state.push_back(initial(5 + part, direction));
    }
    state = steps_.is_constant() ? unrolled(layer, state, is_reversed) : scanned(layer, state, is_reversed);
    std::vector<Term> results{with_axes_moved(state.back(), 0, time_axis_)};
    const std::optional<Term> has_steps = reaching(inputs_.integers({0}));
    for (const Term& last : std::span(state).first(cell_.state_count)) {
      results.push_back(has_steps ? where(*has_steps, last, last.number(0)) : last);
    }
    return results;
  }

  Builder& builder_;
  const Node& node_;
  const Cell& cell_;
  const Scanner& scanner_;
  std::int64_t time_axis_;
  std::int64_t directions_;
  Dim steps_;
  Term inputs_;  ///< With time first.
};

Gradient through_steps(Cell cell) {
  return [cell = std::move(cell)](Backward& backward) {
    const Dim steps = backward.builder().shape(backward.node().input(0))[backward.attributes().flag("layout") ? 1 : 0];
    if (steps != 0) {
      backward.go_through([&cell, &scanner = backward.scanner()](Builder& builder, const Node& node) {
        return Unroller(builder, node, cell, scanner).run();
      });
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
