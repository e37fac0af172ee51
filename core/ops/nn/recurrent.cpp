// Definitions of RNN, GRU and LSTM.
#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

Define recurrent(Define definition) {
  return definition.choice("direction", {"forward", "reverse", "bidirectional"})
      .optional("hidden_size", TENON_ATTRIBUTE_INT)
      .optional("activations", TENON_ATTRIBUTE_STRINGS)
      .optional("activation_alpha", TENON_ATTRIBUTE_FLOATS)
      .optional("activation_beta", TENON_ATTRIBUTE_FLOATS)
      .optional("clip", TENON_ATTRIBUTE_FLOAT)
      .attribute("layout", 0)
      .upgrade(7, [](Builder& /*builder*/, Node& node) { node.attributes.erase("output_sequence"); })
      .form(
          "hidden_size is always there. Past a sequence's length the output is 0, and so is the last state of a "
          "sequence of length 0.")
      .heavy();
}

}  // namespace

void define_recurrent(OpRegistry& registry) {
  const std::string inputs = "input: T, weight: T, recurrence: T, bias?: T, sequence_lens?: int32, initial_h?: T";
  const std::string one_state = inputs + " -> output?: T, last_h?: T where T: float";
  const std::string two_states =
      inputs + ", initial_c?: T, peepholes?: T -> output?: T, last_h?: T, last_c?: T where T: float";
  recurrent(registry.define("RNN", one_state)).rule(rules::rnn);
  recurrent(registry.define("GRU", one_state)).attribute("linear_before_reset", 0).rule(rules::gru);
  recurrent(registry.define("LSTM", two_states)).attribute("input_forget", 0).rule(rules::lstm);
}

}  // namespace tenon::nn
