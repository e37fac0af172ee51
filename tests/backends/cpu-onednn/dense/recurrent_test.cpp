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

TEST_CASE("other activations and fed weights are left to the next backend") {
  const std::string input = "float[2, 1, 3]";
  check_against_reference({
      {"y = RNN<activations = [\"Relu\"]>(x, w, r)",
       {input, "const float[1, 2, 3]", "const float[1, 2, 2]"},
       Steps{"reference:RNN"}},
      {"y = RNN(x, w, r)", {input, "float[1, 2, 3]", "const float[1, 2, 2]"}, Steps{"reference:RNN"}},
  });
}
