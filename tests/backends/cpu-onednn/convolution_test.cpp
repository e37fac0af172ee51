// Conv and ConvTranspose on sizes that leave tiles, panels and vectors partly filled.
#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

/// A convolution with constant weights and no bias.
Comparison conv(const std::string& attributes, const std::string& input, const std::string& weights,
                const std::string& op = "Conv") {
  return {"y = " + op + (attributes.empty() ? "" : " <" + attributes + ">") + " (x, w)",
          {"float[" + input + "]", "const float[" + weights + "]"}};
}

Comparison transposed(const std::string& attributes, const std::string& input, const std::string& weights) {
  return conv(attributes, input, weights, "ConvTranspose");
}

Comparison winograd(const std::string& attributes, const std::string& input, const std::string& weights) {
  Comparison row = conv(attributes, input, weights);
  row.tolerance = 1e-5;
  return row;
}

TEST_CASE("pointwise convolutions match the reference for every height and width of tile") {
  std::vector<Comparison> cases;
  for (const auto& [pixels, outputs] :
       {std::pair{1, 1}, {2, 7}, {3, 8}, {4, 13}, {5, 16}, {6, 24}, {7, 37}, {13, 48}, {19, 64}, {25, 70}, {49, 129}}) {
    cases.push_back(conv("", "1, 9, 1, " + std::to_string(pixels), std::to_string(outputs) + ", 9, 1, 1"));
  }
  cases.push_back(conv("", "2, 301, 5, 9", "203, 301, 1, 1"));
  cases.push_back(conv("", "1, 8, 40, 41", "24, 8, 1, 1"));
  check_against_reference(cases);
}

TEST_CASE("direct convolutions match the reference") {
  check_against_reference({
      conv("strides = [2, 2]", "2, 20, 9, 8", "17, 20, 1, 1"),
      conv("pads = [1, 0, 0, 2]", "1, 12, 4, 5", "5, 12, 1, 1"),
      conv("strides = [2, 1], pads = [1, 0, 2, 1]", "2, 11, 9, 8", "19, 11, 3, 2"),
      conv("dilations = [3, 2], pads = [5, 4, 5, 4]", "1, 8, 6, 7", "9, 8, 3, 3"),
      conv("dilations = [12, 12], pads = [12, 12, 12, 12]", "1, 8, 14, 15", "20, 8, 3, 3"),
      conv("strides = [2, 2], pads = [1, 1, 1, 1]", "1, 80, 11, 11", "88, 80, 3, 3"),
      conv("auto_pad = \"SAME_LOWER\", strides = [3]", "3, 10, 50", "6, 10, 4"),
      conv("pads = [1, 0, 1, 0, 1, 1], strides = [2, 1, 2]", "2, 9, 5, 4, 6", "10, 9, 3, 2, 3"),
      conv("group = 3, pads = [1, 1, 1, 1]", "2, 12, 7, 6", "15, 4, 3, 3"),
      conv("group = 2", "1, 18, 12, 13", "70, 9, 1, 1"),
      conv("group = 3, pads = [1, 1, 1, 1]", "1, 48, 14, 14", "48, 16, 3, 3"),
      conv("group = 2, pads = [1, 1, 1, 1], strides = [2, 2]", "1, 32, 5, 33", "32, 16, 3, 3"),
      conv("group = 8, pads = [1, 1, 1, 1], strides = [2, 2]", "1, 32, 15, 15", "32, 4, 3, 3"),
      conv("group = 5", "1, 5, 6, 6", "10, 1, 3, 3"),
  });
}

TEST_CASE("convolutions of few channels read either layout") {
  check_against_reference({
      conv("strides = [2, 2], pads = [3, 3, 3, 3]", "2, 3, 37, 41", "20, 3, 7, 7"),
      conv("strides = [4, 4]", "1, 3, 18, 19", "33, 3, 4, 4"),
      conv("dilations = [2, 1], pads = [0, 2, 1, 0]", "1, 1, 9, 9", "1, 1, 3, 3"),
      conv("dilations = [1, 2]", "1, 2, 9, 9", "4, 2, 3, 3"),
      conv("pads = [0, 3, 0, 0], strides = [1, 9]", "1, 2, 2, 3", "4, 2, 1, 2"),
      conv("pads = [30, 30]", "1, 2, 3", "4, 2, 2"),
      conv("pads = [1, 1, 1, 1, 1, 1]", "2, 2, 3, 4, 5", "6, 2, 3, 3, 3"),
      conv("", "1, 4, 5, 5", "9, 4, 1, 1"),
      {"a = Conv(x, u) y = Conv <pads = [1, 1, 1, 1]> (a, w)",
       {"float[2, 9, 6, 7]", "const float[3, 9, 1, 1]", "const float[8, 3, 3, 3]"}},
  });
}

TEST_CASE("depthwise convolutions match the reference") {
  check_against_reference({
      conv("group = 19, dilations = [2, 2], pads = [4, 3, 4, 4]", "1, 19, 4, 14", "19, 1, 5, 5"),
      conv("group = 16, dilations = [3], pads = [0, 7]", "1, 16, 25", "16, 1, 3"),
      conv("group = 19, pads = [1, 1, 1, 1]", "2, 19, 9, 23", "19, 1, 3, 3"),
      conv("group = 32, pads = [0, 0, 1, 1], strides = [2, 2]", "1, 32, 12, 34", "32, 1, 3, 3"),
      conv("group = 16, pads = [2, 2, 2, 2]", "1, 16, 6, 22", "16, 1, 5, 5"),
      conv("group = 20, pads = [2, 2, 2, 2], strides = [2, 2]", "1, 20, 7, 39", "20, 1, 5, 5"),
      conv("group = 17, pads = [3, 3, 3, 3]", "1, 17, 3, 25", "17, 1, 7, 7"),
      conv("group = 18, pads = [4, 4, 4, 4], dilations = [2, 2]", "1, 18, 3, 10", "18, 1, 3, 3"),
      conv("group = 3", "1, 3, 5, 5", "3, 1, 2, 4"),
      conv("group = 40, pads = [15, 15]", "1, 40, 300", "40, 1, 31"),
      conv("group = 64, pads = [1, 1], strides = [2]", "1, 64, 1201", "64, 1, 3"),
      conv("group = 16, pads = [1, 1, 1, 1, 1, 1]", "2, 16, 3, 4, 9", "16, 1, 3, 3, 3"),
  });
}

TEST_CASE("groups narrower than a vector match the reference") {
  check_against_reference({
      conv("group = 11, pads = [1, 1, 1, 1]", "2, 22, 9, 23", "22, 2, 3, 3"),
      conv("group = 9, pads = [0, 0, 1, 1], strides = [2, 2]", "1, 36, 12, 34", "36, 4, 3, 3"),
      conv("group = 5, pads = [2, 2, 2, 2]", "1, 40, 6, 22", "40, 8, 5, 5"),
      conv("group = 3, pads = [2, 2, 2, 2], dilations = [2, 2]", "1, 24, 5, 10", "24, 8, 3, 3"),
      conv("group = 2", "3, 4, 5, 5", "4, 2, 1, 1"),
      conv("group = 16, pads = [3, 3]", "1, 64, 1201", "64, 4, 7"),
      conv("group = 4, pads = [1, 1, 1, 1, 1, 1]", "2, 16, 3, 4, 9", "16, 4, 3, 3, 3"),
      {"c = Conv <group = 5, pads = [1, 1, 1, 1]> (x, w, b) s = Add(c, x) y = Relu(s)",
       {"float[2, 20, 6, 9]", "float[20, 4, 3, 3]", "float[20]"}},
  });
}

TEST_CASE("convolutions to a few channels match the reference") {
  check_against_reference({
      conv("pads = [1, 1, 1, 1]", "2, 9, 5, 13", "3, 9, 3, 3"),
      conv("pads = [4, 4, 4, 4]", "1, 8, 6, 25", "8, 8, 9, 9"),
      conv("strides = [2, 1], dilations = [2, 3], pads = [1, 0, 2, 5]", "1, 10, 9, 30", "2, 10, 2, 3"),
      conv("", "1, 16, 3, 20", "1, 16, 3, 5"),
      conv("pads = [3, 3]", "2, 12, 1100", "1, 12, 7"),
      conv("pads = [600, 300], dilations = [64]", "1, 8, 900", "2, 8, 2"),
      conv("pads = [600, 300], dilations = [400]", "1, 8, 900", "2, 8, 2"),
      conv("pads = [700, 700]", "1, 8, 5", "2, 8, 3"),
      conv("pads = [1, 2, 1, 1, 2, 1]", "1, 8, 3, 2, 14", "4, 8, 3, 2, 3"),
      {"c = Conv <pads = [1, 1, 1, 1]> (x, w, b) s = Add(c, z) y = Relu(s)",
       {"float[2, 20, 4, 15]", "float[2, 20, 3, 3]", "float[2]", "float[2, 2, 4, 15]"}},
      {"c = Conv <pads = [1, 1]> (x, w, b) t = Tanh(c) y = Add(t, z)",
       {"float[2, 8, 600]", "const float[2, 8, 3]", "const float[2]", "float[2, 2, 600]"}},
  });
}

TEST_CASE("a long filter to one channel needs little memory") {
  tenon::Config config = config_for({"cpu-onednn"});
  config.limits.memory_bytes = 32 << 20;
  Comparison filtering = conv("", "1, 8, 6400", "1, 8, 2048");
  filtering.tolerance = 2e-5;  // Each output is a sum of 16,384 terms.
  check_against_reference({filtering}, config);
}

TEST_CASE("a NaN stays in its group") {
  check_against_reference(
      {{"holed = Add(x, holes) y = Conv <group = 4> (holed, w)",
        {"float[1, 8, 4, 11]", "const float[8, 1, 1] {0, 0, nan, 0, 0, 0, 0, 0}", "const float[8, 2, 3, 3]"}}});
}

TEST_CASE("Winograd convolutions match the reference") {
  check_against_reference({
      winograd("pads = [1, 1, 1, 1]", "1, 70, 7, 7", "75, 70, 3, 3"),
      winograd("pads = [1, 1, 1, 1]", "1, 64, 14, 15", "40, 64, 3, 3"),
      winograd("pads = [0, 2, 1, 0]", "3, 19, 27, 30", "21, 19, 3, 3"),
      winograd("pads = [1, 1, 1, 1]", "1, 48, 13, 13", "200, 48, 3, 3"),
      winograd("", "1, 32, 30, 29", "16, 32, 3, 3"),
      winograd("dilations = [2, 3], pads = [2, 3, 2, 3]", "1, 33, 21, 26", "34, 33, 3, 3"),
  });
}

TEST_CASE("Winograd convolutions along one axis match the reference") {
  check_against_reference({
      winograd("pads = [1, 1]", "1, 32, 700", "32, 32, 3"),
      winograd("pads = [3, 0]", "2, 33, 131", "70, 33, 4"),
      winograd("dilations = [6], pads = [12, 12]", "1, 40, 611", "35, 40, 5"),
      winograd("dilations = [12], pads = [36, 36]", "1, 32, 500", "32, 32, 7"),
      winograd("dilations = [5]", "1, 35, 450", "33, 35, 11"),
      winograd("pads = [9, 20]", "1, 48, 90", "200, 48, 6"),
      winograd("pads = [0, 3, 0, 3]", "2, 32, 3, 100", "32, 32, 1, 7"),
  });
}

TEST_CASE("Winograd can be turned off") {
  Config config = config_for({"cpu-onednn", "reference"});
  config.backend_settings["cpu-onednn"]["winograd"] = "false";
  // These sums are exact when they are added up directly.
  check_against_reference({{"y = Conv(x, w)", {"float[1, 32, 20, 20] {3}", "const float[32, 32, 3, 3] {5}"}, {}, 0}},
                          config);
}

TEST_CASE("transposed convolutions match the reference") {
  check_against_reference({
      transposed("strides = [2, 2]", "2, 20, 5, 6", "20, 17, 2, 2"),
      transposed("strides = [2, 2], pads = [1, 1, 1, 1]", "1, 3, 30, 31", "3, 16, 4, 4"),
      transposed("strides = [3, 2], pads = [0, 1, 2, 0], output_padding = [2, 1]", "1, 9, 4, 5", "9, 3, 2, 3"),
      transposed("strides = [2, 1], dilations = [2, 3]", "1, 8, 4, 4", "8, 9, 3, 2"),
      transposed("group = 3, strides = [4]", "2, 6, 11", "6, 5, 8"),
      transposed("group = 4, strides = [2, 2], output_shape = [9, 8]", "1, 4, 4, 4", "4, 1, 3, 3"),
      transposed("strides = [2, 2, 1], auto_pad = \"SAME_UPPER\"", "1, 5, 2, 3, 4", "5, 4, 3, 3, 3"),
  });
}

TEST_CASE("long transposed convolutions along one axis match the reference") {
  check_against_reference({
      transposed("strides = [8], pads = [4, 4]", "2, 20, 31", "20, 9, 16"),
      transposed("strides = [4], pads = [9, 2], output_padding = [3]", "1, 9, 40", "9, 33, 12"),
      transposed("strides = [2]", "2, 16, 30", "16, 5, 2"),
      transposed("pads = [1, 0]", "1, 8, 30", "8, 4, 3"),
      transposed("strides = [40], pads = [570, 565]", "1, 8, 29", "8, 3, 40"),
      {"c = ConvTranspose <strides = [4], pads = [2, 2]> (x, w, b) s = Add(c, other) y = Tanh(s)",
       {"float[2, 12, 30]", "const float[12, 7, 8]", "const float[7]", "float[2, 7, 120]"},
       std::vector<std::string>{"ConvTranspose+Add+Tanh"},
       1e-5},
  });
}

TEST_CASE("a layer that is packed for likely sizes serves all others") {
  struct Case {
    std::string nodes;
    std::string input;
    std::vector<std::int64_t> weights;
    std::vector<std::vector<std::int64_t>> shapes;
  };
  const std::vector<Case> cases{
      {"y = Conv <pads = [1, 1, 1, 1]> (x, w)", "float[N, 16, 6, 6]", {16, 16, 3, 3}, {{1, 16, 6, 6}, {90, 16, 6, 6}}},
      {"y = Conv <pads = [1, 1, 1, 1]> (x, w)", "float[N, 70, 8, 6]", {75, 70, 3, 3}, {{1, 70, 8, 6}, {30, 70, 8, 6}}},
      {"y = Conv <pads = [1, 1, 1, 1]> (x, w)", "float[1, 9, H, W]", {2, 9, 3, 3}, {{1, 9, 1, 1}, {1, 9, 4, 30}}},
      {"y = Conv <pads = [6, 6], dilations = [2]> (x, w)", "float[1, 32, L]", {32, 32, 7}, {{1, 32, 1}, {1, 32, 9}}},
      {"y = ConvTranspose <strides = [4], pads = [3, 3]> (x, w)", "float[1, 8, L]", {8, 8, 8}, {{1, 8, 1}, {1, 8, 2}}},
  };
  for (const auto& [nodes, input, weights, shapes] : cases) {
    INFO(nodes, " on ", input);
    const std::string bytes = model_around(nodes, {{input}, {"", random_tensor(DType::float32, weights, 1)}});
    const Program fast = Runtime(config_for({"cpu-onednn"})).load_bytes(bytes);
    const Program plain = Runtime(config_for()).load_bytes(bytes);
    for (const std::vector<std::int64_t>& shape : shapes) {
      const Tensor image = random_tensor(DType::float32, shape, 2);
      CHECK(difference(run(fast, {image}).front(), run(plain, {image}).front(), Tolerance{0, 3e-4}) == "");
    }
  }
}

TEST_CASE("one program serves sizes that call for different methods") {
  const std::string nodes = "y = Conv <pads = [1, 1, 1, 1]> (x, w)";
  const std::string bytes = model_around(
      nodes, {{"float[N, 64, H, W]"}, {"float[64, 64, 3, 3]", random_tensor(DType::float32, {64, 64, 3, 3}, 1)}});
  const Program fast = Runtime(config_for({"cpu-onednn"})).load_bytes(bytes);
  const Program plain = Runtime(config_for()).load_bytes(bytes);
  for (const auto& [batch, side] : {std::pair{1, 3}, {1, 7}, {2, 20}, {1, 2}, {3, 7}}) {
    const Tensor input = random_tensor(DType::float32, {batch, 64, side, side + 1}, 2);
    CHECK(difference(run(fast, {input}).front(), run(plain, {input}).front(), Tolerance{0, 3e-4}) == "");
  }
}

TEST_CASE("weights and biases may be fed") {
  check_against_reference({
      {"y = Conv <pads = [1, 1, 1, 1]> (x, w, b)", {"float[1, 20, 16, 16]", "float[21, 20, 3, 3]", "float[21]"}},
      {"y = Conv <group = 10> (x, w, b)", {"float[1, 10, 6, 6]", "const float[10, 1, 3, 3]", "float[10]"}},
      {"y = Conv(x, w, b)", {"float[1, 3, 6, 6]", "float[5, 3, 3, 3]", "const float[5]"}},
      {"y = ConvTranspose <group = 2> (x, w, b)", {"float[1, 4, 3, 3]", "float[4, 3, 2, 2]", "float[6]"}},
  });
}

TEST_CASE("float16 convolutions stay on the backend") {
  check_against_reference({
      {"c = Conv(x, w, b) r = Relu(c) p = MaxPool <kernel_shape = [2, 2]> (r) y = GlobalAveragePool(p)",
       {"float16[2, 9, 6, 7]", "const float16[12, 9, 3, 3]", "const float16[12]"},
       {{"Conv+Relu", "MaxPool", "GlobalAveragePool"}},
       2e-3},
      {"c = Conv(x, w, b) y = Add(c, s)",
       {"float16[1, 3, 6, 7]", "float16[5, 3, 1, 1]", "float16[5]", "float16[1, 5, 6, 7]"},
       {{"Conv+Add"}},
       2e-3},
  });
}

TEST_CASE("other types and empty inputs are left to the reference") {
  check_against_reference({
      {"y = Conv(x, w)", {"double[1, 2, 4, 4]", "const double[3, 2, 2, 2]"}, {{"reference:Conv"}}},
      {"y = Conv(x, w, b)", {"float[1, 0, 4, 4]", "const float[3, 0, 2, 2]", "const float[3]"}, {{"reference:Conv"}}},
  });
}

}  // namespace
}  // namespace tenon::testing
