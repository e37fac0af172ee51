// An optimisation may change rounding, and nothing else.
#include <fmt/format.h>

#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

struct ConvForm {
  std::string op;
  std::string image;  ///< Its channels, height and width.
  std::string weights;
};

/// One for each method, with both sizes of Winograd's tiles and both ways in which threads share them.
const std::vector<ConvForm> conv_forms{
    {"Conv <pads = [1, 1, 1, 1]>", "19, 30, 27", "21, 19, 3, 3"},
    {"Conv <pads = [1, 1, 1, 1]>", "70, 7, 7", "75, 70, 3, 3"},
    {"Conv <pads = [1, 1, 1, 1]>", "48, 13, 13", "200, 48, 3, 3"},
    {"Conv <dilations = [2, 3], pads = [2, 3, 2, 3]>", "33, 21, 26", "34, 33, 3, 3"},
    {"Conv <strides = [2, 2], pads = [1, 1, 1, 1]>", "9, 14, 31", "20, 9, 3, 3"},
    {"Conv <group = 2, pads = [1, 1, 1, 1]>", "12, 6, 9", "10, 6, 3, 3"},
    {"Conv <pads = [1, 1, 1, 1]>", "3, 12, 13", "20, 3, 3, 3"},
    {"Conv <pads = [1, 1, 1, 1]>", "9, 12, 20", "2, 9, 3, 3"},
    {"Conv <group = 19, pads = [1, 1, 1, 1]>", "19, 12, 20", "19, 1, 3, 3"},
    {"Conv <group = 5, pads = [1, 1, 1, 1]>", "20, 12, 20", "20, 4, 3, 3"},
    {"Conv <pads = [0, 1, 0, 1]>", "32, 1, 200", "32, 32, 1, 3"},
    {"Conv <dilations = [1, 3], pads = [0, 9, 0, 9]>", "32, 1, 150", "70, 32, 1, 7"},
    {"ConvTranspose <strides = [1, 4], pads = [0, 2, 0, 2]>", "9, 1, 40", "9, 5, 1, 8"},
    {"ConvTranspose <strides = [2, 2]>", "9, 9, 10", "9, 5, 3, 3"},
};

/// Replaces the pixels whose draw is over `edge` by `filler`, convolves them into `c`, and goes on with `rest`.
Comparison on_altered_pixels(const ConvForm& form, double edge, const std::string& filler, const std::string& rest,
                             const std::vector<std::string>& more = {}) {
  Comparison row{"hit = Greater(draw, edge) altered = Where(hit, filler, x) c = " + form.op + " (altered, w) " + rest,
                 {"float[2, 1" + form.image.substr(form.image.find(',')) + "]", fmt::format("const float {{{}}}", edge),
                  "const float {" + filler + "}", "positive float[2, " + form.image + "]",
                  "const positive float[" + form.weights + "]"},
                 std::nullopt,
                 1e-5};
  row.operands.insert(row.operands.end(), more.begin(), more.end());
  return row;
}

TEST_CASE("an output of a convolution depends only on its own window") {
  for (const ConvForm& form : conv_forms) {
    check_against_reference({
        on_altered_pixels(form, 0.96, "nan", "y = Relu(c)"),
        on_altered_pixels(form, 0.96, "-inf", ""),
        // The logarithm holds each output to its own size, and tells an exact zero from a small error.
        on_altered_pixels(form, 0.96, "1e20", "y = Log(c)"),
        on_altered_pixels(form, 0.96, "1e7", "y = Log(c)"),
        on_altered_pixels(form, -0.8, "0", "y = Log(c)"),
    });
  }
}

TEST_CASE("in bfloat16 too, NaN and infinity stay in their windows") {
  for (const ConvForm& form : conv_forms) {
    std::vector cases{on_altered_pixels(form, 0.96, "nan", "y = Relu(c)"), on_altered_pixels(form, 0.96, "-inf", "")};
    for (Comparison& row : cases) {
      row.tolerance = 1e-2;
    }
    check_against_reference(cases, cpu_config("", "bfloat16"));
  }
}

TEST_CASE("fused activations treat NaN, infinities and zeros as their operators do") {
  std::vector<Comparison> cases;
  for (const std::string rest :
       {"r = Relu(c) y = Reciprocal(r)", "y = LeakyRelu(c)", "y = LeakyRelu <alpha = 0.0> (c)", "y = Sigmoid(c)",
        "y = Tanh(c)", "g = Sigmoid(c) y = Mul(c, g)", "y = HardSigmoid(c)", "y = HardSwish(c)", "y = Gelu(c)"}) {
    cases.push_back(
        {"c = Conv(x, w) " + rest, {"float[1, 1, 6] {nan, inf, -inf, -2, 0, 3}", "const float[17, 1, 1] {1}"}});
  }
  check_against_reference(cases);
}

TEST_CASE("tiles that Winograd leaves to the direct method add their addend once") {
  check_against_reference(
      {on_altered_pixels({"Conv <pads = [1, 1, 1, 1]>", "19, 30, 27", "19, 19, 3, 3"}, -0.4, "0",
                         "d = Conv(x, u) s = Add(c, d) y = Relu(s)", {"const float[19, 19, 1, 1]"})});
}

TEST_CASE("a filter that ignores a tap or some channels is not disturbed by them") {
  std::string shifting;
  std::string by_channel;
  std::string by_halves;
  for (int index = 0; index < 16 * 16 * 9; ++index) {
    const char* const separator = index > 0 ? ", " : "";
    shifting += fmt::format("{}{:d}", separator, index % 9 == 2);
    by_channel += fmt::format("{}{:d}", separator, index / 9 % 17 == 0);
    by_halves += fmt::format("{}{:d}", separator, index / 9 % 2 == index / 9 / 16 % 2);
  }
  const std::string image = "float[1, 16, 32, 32]";
  check_against_reference({
      {"r = Round(x) y = Conv(r, w)", {image, "const float[16, 16, 3, 3] {" + shifting + "}"}, {}, 0},
      {"r = Round(x) y = Conv(r, w)", {image, "const float[16, 16, 3, 3] {" + by_channel + "}"}, {}, 0},
      {"r = Round(x) y = Conv(r, w)", {image, "const float[16, 16, 3, 3] {" + by_halves + "}"}, {}, 0},
  });
}

TEST_CASE("a large channel that a filter hardly reads does not hide an outlier in the others") {
  std::string weights;
  for (int index = 0; index < 16 * 16 * 9; ++index) {
    const bool is_faint = index / 9 % 16 == 0 && index / 9 / 16 % 2 == 0;
    weights += fmt::format("{}{}", index > 0 ? ", " : "", is_faint ? "1e-12" : "1");
  }
  check_against_reference({
      {"hit = Greater(draw, edge) altered = Where(hit, outlier, x) both = Concat <axis = 1> (large, altered)"
       "c = Conv(both, w) y = Log(c)",
       {"float[1, 1, 32, 32]", "const float {0.96}", "const float {1e6}", "positive float[1, 15, 32, 32]",
        "float[1, 1, 32, 32] {1e9}", "const float[16, 16, 3, 3] {" + weights + "}"},
       std::nullopt,
       1e-5},
  });
}

TEST_CASE("an infinite weight turns the padding into NaN") {
  for (const std::string group : {"1", "8"}) {
    const std::string nodes = "y = Conv <pads = [1, 1, 1, 1], group = " + group + "> (x, w)";
    const std::string weights = group == "1" ? "float[20, 8, 3, 3] {inf}" : "float[8, 1, 3, 3] {inf}";
    check_against_reference({
        {nodes, {"positive float[1, 8, 5, 20]", weights}, {{"Conv"}}},
        {nodes, {"positive float[1, 8, 5, 20]", "const " + weights}, {{"reference:Conv"}}},
    });
  }
}

TEST_CASE("a division is not a multiplication by the reciprocal") {
  // 41 * (1 / 41) is under 1 in float32.
  check_against_reference({
      {"p = MatMul(x, w) q = Div(p, d) y = Floor(q)",
       {"float[2, 1] {41, 82}", "const float[1, 3] {1}", "const float {41}"},
       {},
       0},
      {"p = Conv(x, w) q = Div(p, d) y = Floor(q)",
       {"float[1, 1, 2] {41, 82}", "const float[2, 1, 1] {1}", "const float {41}"},
       {},
       0},
      {"p = Conv(x, w) q = Div(p, d) y = Floor(q)",
       {"float[1, 1, 2] {41, 82}", "const float[2, 1, 1] {1}", "const float[2, 1] {2, 41}"},
       {},
       0},
      {"p = AveragePool <kernel_shape = [41]> (x) y = Floor(p)", {"float[1, 2, 42] {1}"}, {}, 0},
  });
}

TEST_CASE("a fused rounding breaks ties to even, and treats NaN as its nodes do") {
  // At twice the input's scale, every odd value is a tie.
  const std::string rounds =
      "f = Cast <to = 1> (n) m = Mul(f, fine) x = Add(m, holes) c = Conv(x, w) "
      "q = QuantizeLinear(c, coarse, zero) y = DequantizeLinear(q, coarse, zero)";
  const std::string requantizes =
      "x = DequantizeLinear(n, fine) w = DequantizeLinear(v, one) c = Conv(x, w) "
      "q = QuantizeLinear(c, coarse, zero) r = DequantizeLinear(q, coarse, zero) u = DequantizeLinear(t, two) y = "
      "Conv(r, u)";
  const std::string fine = "const float {0.09415652}";
  const std::string coarse = "const float {0.18831304}";
  std::string identity = "const int8[8, 8, 1] {1";
  for (int index = 1; index < 64; ++index) {
    identity += index % 9 == 0 ? ", 1" : ", 0";
  }
  identity += "}";
  check_against_reference({
      {rounds,
       {"uint8[1, 1, 300, 6]", fine, "const float {0}", "const float[1, 1, 1, 1] {1}", coarse, "const uint8 {9}"},
       {},
       0},
      {rounds,
       {"uint8[1, 1, 300, 6]", fine, "const float[6] {0, nan, inf, -inf, 1e7, -1e7}", "const float[1, 1, 1, 1] {1}",
        coarse, "const uint8 {9}"},
       {},
       0},
      {rounds,
       {"uint8[1, 1, 300, 6]", fine, "const float[6] {0, nan, inf, -inf, 1e7, -1e7}", "const float[1, 1, 1, 1] {1}",
        coarse, "const int8 {-9}"},
       {},
       0},
      {requantizes,
       {"uint8[1, 8, 99]", fine, identity, "const float {1}", coarse, "const uint8 {9}", identity, "const float {2}"},
       {},
       0,
       1},
  });
}

TEST_CASE("a sum that the model states in floats does not wrap") {
  const std::string operands = "x = DequantizeLinear(a, scale) w = DequantizeLinear(b, scale) ";
  const std::string scale = "const float {0.00390625}";
  check_against_reference({
      {operands + "y = MatMul(x, w)", {"uint8[1, 33100] {255}", scale, "const uint8[33100, 2] {255}"}, {}, 1e-3},
      {operands + "y = Gemm <transB = 1> (x, w)",
       {"uint8[3, 33100] {255}", scale, "const uint8[2, 33100] {255}"},
       {},
       1e-3},
      {operands + "y = Conv(x, w)",
       {"uint8[1, 3700, 3, 3] {255}", scale, "const uint8[2, 3700, 3, 3] {255}"},
       {},
       1e-3},
  });
}

TEST_CASE("quantized weights meet an infinity or an outlier as their dequantized values do") {
  const auto row = [](const std::string& first, const std::string& rest) {
    std::string text = "{" + first;
    for (int index = 1; index < 32; ++index) {
      text += ", " + rest;
    }
    return text + "}";
  };
  const std::string nodes = "w = DequantizeLinear(q, scale) y = MatMul(x, w)";
  check_against_reference({
      {nodes, {"const int8[32, 1] {3}", "const float {0.5}", "float[1, 32] " + row("inf", "1")}},
      {nodes, {"const int8[32, 1] " + row("0", "3"), "const float {0.5}", "float[1, 32] " + row("1e20", "1")}},
  });
}

TEST_CASE("a fused normalisation reads a float16 sum as its other readers do") {
  // Both sums round to 2048.
  check_against_reference({{"s = Add(x, r) y = LayerNormalization(s, gain) z = Neg(s)",
                            {"float16[1, 2] {2048}", "float16[1, 2] {0, 0.5}", "const float16[2] {1}"},
                            {{"Add+LayerNormalization", "Neg"}},
                            0}});
}

TEST_CASE("LogSoftmax keeps the precision of a result near zero") {
  const Program program =
      Runtime(config_for({"cpu-onednn"})).load_bytes(model_around("y = LogSoftmax(x)", {{"float[2, 3]"}}));
  const Value actual = run(program, {tensor("float[2, 3] {0, -18, -18, 5, 5, -inf}")})[0];
  CHECK(difference(actual, tensor("float[2, 3] {-3.045996e-8, -18, -18, -0.6931472, -0.6931472, -inf}"),
                   Tolerance{1e-5, 0}) == "");
}

TEST_CASE("DynamicQuantizeLinear of zeros has a scale of 1") {
  const std::string model = model_around("y, scale, zero = DynamicQuantizeLinear(x)", {{"float[3]"}});
  const Program program = Runtime(config_for({"cpu-onednn"})).load_bytes(model);
  CHECK(difference(run(program, {tensor("float[3] {0}")})[1], tensor("float {1}")) == "");
}

TEST_CASE("Resize by a scale with align_corners keeps the corners") {
  const std::string model =
      model_around(R"(y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , scales))",
                   {{"float[1, 1, 4]"}, {"float[3]", tensor("float[3] {1, 1, 0.6}")}});
  const Program program = Runtime(config_for({"cpu-onednn"})).load_bytes(model);
  CHECK(difference(run(program, {tensor("float[1, 1, 4] {1, 2, 3, 4}")})[0], tensor("float[1, 1, 2] {1, 4}")) == "");
}

}  // namespace
}  // namespace tenon::testing
