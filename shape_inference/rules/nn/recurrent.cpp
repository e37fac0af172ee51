// The shape rule of RNN, GRU and LSTM.
#include <algorithm>
#include <array>
#include <cctype>

#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::rules {
namespace {

void check_activations(const Attributes& attributes, std::int64_t needed) {
  static constexpr std::array<std::string_view, 11> known{
      "relu",       "tanh",        "sigmoid", "affine",   "leakyrelu", "thresholdedrelu",
      "scaledtanh", "hardsigmoid", "elu",     "softsign", "softplus"};
  if (!attributes.has("activations")) {
    return;
  }
  const std::vector<std::string>& names = attributes.texts("activations");
  // RNN's default lists two whatever the direction, and exporters copy it.
  if (std::ssize(names) != needed && (needed != 1 || names.size() != 2)) {
    invalid("activations must name {} functions, got {}", needed, names.size());
  }
  for (const std::string& name : names) {
    std::string lower = name;
    std::ranges::transform(name, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (std::ranges::find(known, lower) == known.end()) {
      invalid("\"{}\" is not an activation function of the recurrent operators", name);
    }
  }
}

void recurrent(Rule& rule, std::int64_t gates, std::int64_t activations) {
  const Attributes& attributes = rule.attributes();
  const std::int64_t directions = attributes.text("direction") == "bidirectional" ? 2 : 1;
  check_activations(attributes, activations * directions);
  if (attributes.has("clip") && attributes.number("clip") <= 0) {
    invalid("clip must be positive, got {}", attributes.number("clip"));
  }
  const bool batch_first = attributes.flag("layout");
  const Shape& input = rule.require_rank("input", 0, 3);
  const Dim& steps = input[batch_first ? 1 : 0];
  const Dim& batch = input[batch_first ? 0 : 1];
  const Dim hidden = attributes.has("hidden_size") ? positive_attribute(rule, "hidden_size")
                                                   : rule.require_rank("recurrence", 2, 3)[2];
  const Shape state = batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  rule.set_shape(0, batch_first ? Shape{batch, steps, directions, hidden} : Shape{steps, directions, batch, hidden});
  rule.set_shape(1, state);
  rule.set_shape(2, state);
  rule.resolve("hidden_size", hidden);
  require_shape(rule, "weight", 1, {directions, gates * hidden, input[2]});
  require_shape(rule, "recurrence", 2, {directions, gates * hidden, hidden});
  require_shape(rule, "bias", 3, {directions, 2 * gates * hidden});
  require_shape(rule, "sequence_lens", 4, {batch});
  require_shape(rule, "initial_h", 5, state);
  require_shape(rule, "initial_c", 6, state);
  require_shape(rule, "peepholes", 7, {directions, 3 * hidden});
}

}  // namespace

void rnn(Rule& rule) { recurrent(rule, 1, 1); }
void gru(Rule& rule) { recurrent(rule, 3, 2); }
void lstm(Rule& rule) { recurrent(rule, 4, 3); }

}  // namespace tenon::rules
