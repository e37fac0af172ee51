// RNN, GRU and LSTM.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

namespace {

struct Layer {
  std::string op;
  std::string attributes;
  int gates;
};

const std::vector<Layer> layers{
    {"RNN", "", 1}, {"GRU", "", 3}, {"GRU", "linear_before_reset = 1, ", 3}, {"LSTM", "", 4}};

/// Weights of this size make each step amplify the rounding of the one before.
constexpr double recurrent_tolerance = 2e-4;

}  // namespace

TEST_CASE("recurrent layers run in both directions, on sequences of different lengths") {
  for (const auto& [op, attributes, gates] : layers) {
    const bool has_cell = op == "LSTM";
    for (const int layout : {0, 1}) {
      const std::string state = layout == 0 ? "float[2, 3, 19]" : "float[3, 2, 19]";
      std::vector<std::string> operands{layout == 0 ? "float[4, 3, 7]" : "float[3, 4, 7]",
                                        fmt::format("const float[2, {}, 7]", gates * 19),
                                        fmt::format("const float[2, {}, 19]", gates * 19),
                                        fmt::format("const float[2, {}]", 2 * gates * 19),
                                        "int32[3] {4, 0, 2}",
                                        state};
      operands.resize(has_cell ? 7 : 6, state);
      const std::string nodes =
          fmt::format("y, h{} = {}<{}direction = \"bidirectional\", layout = {}>(x, w, r, b, lengths, h0{})",
                      has_cell ? ", c" : "", op, attributes, layout, has_cell ? ", c0" : "");
      check_against_reference({{nodes, operands, Steps{op}, recurrent_tolerance}});
    }
  }
}

TEST_CASE("threads share the units of a wide layer") {
  for (const auto& [op, attributes, gates] : layers) {
    check_against_reference({{fmt::format("y = {}<{}direction = \"reverse\">(x, w, r)", op, attributes),
                              {"float[3, 8, 5]", fmt::format("const float[1, {}, 5]", gates * 170),
                               fmt::format("const float[1, {}, 170]", gates * 170)},
                              Steps{op},
                              recurrent_tolerance}});
  }
}

TEST_CASE("an LSTM with 8-bit weights runs on them") {
  // The reference does not round the hidden state to 8 bits.
  constexpr double state_rounding = 0.02;
  const std::string nodes =
      R"(y, h, c = com.microsoft.DynamicQuantizeLSTM<hidden_size = {}, direction = "bidirectional">(
                                   x, w, r, b, lengths, first_h, first_c, "", w_scale, w_zero, r_scale, r_zero))";
  for (const int units : {19, 170}) {
    const std::string state = fmt::format("float[2, 3, {}]", units);
    const std::string by_column = fmt::format("[2, {}]", 4 * units);
    check_against_reference(
        {{fmt::format(fmt::runtime(nodes), units),
          {"float[4, 3, 7]", fmt::format("const int8[2, 7, {}]", 4 * units),
           fmt::format("const int8[2, {}, {}]", units, 4 * units), fmt::format("const float[2, {}]", 8 * units),
           "int32[3] {4, 0, 2}", state, state, "const float[2] {0.01, 0.005}", "const int8[2] {3, -9}",
           "const float" + by_column + " {0.001}", "const bell int8" + by_column},
          Steps{"DynamicQuantizeLSTM"},
          state_rounding}});
  }
}

TEST_CASE("other activations are left to the next backend") {
  const std::string input = "float[2, 1, 3]";
  check_against_reference({
      {"y = RNN<activations = [\"Relu\"]>(x, w, r)",
       {input, "const float[1, 2, 3]", "const float[1, 2, 2]"},
       Steps{"reference:RNN"}},
  });
}
