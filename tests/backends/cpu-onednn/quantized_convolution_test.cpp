// Quantized convolutions. Scales are powers of two, so that the results must equal the reference's exactly.
#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

struct Geometry {
  std::string attributes;
  std::string input;
  std::string weights;
  std::string outputs;
};

const std::vector<Geometry> geometries{
    {"<group = 1>", "2, 26, 5, 7", "19, 26, 1, 1", "19"},
    {"<pads = [1, 0, 1, 2], strides = [1, 2]>", "1, 16, 9, 9", "32, 16, 3, 3", "32"},
    {"<group = 2, pads = [1, 1]>", "1, 20, 30", "6, 10, 3", "6"},
    {"<pads = [1, 1, 1, 1]>", "1, 3, 8, 8", "10, 3, 3, 3", "10"},
    {"<pads = [3, 3, 3, 3], strides = [2, 2]>", "2, 5, 11, 9", "17, 5, 7, 7", "17"},
    {"<group = 3, pads = [1, 1, 1, 1]>", "1, 36, 5, 5", "75, 12, 3, 3", "75"},
    {"<group = 1>", "1, 24, 15, 17", "530, 24, 1, 1", "530"},
    {"<pads = [1, 1, 1, 1]>", "1, 192, 3, 5", "150, 192, 3, 3", "150"},
    {"<group = 1>", "1, 9, 4, 4", "10, 9, 2, 2", "10"},
    {"<group = 18, pads = [1, 1, 1, 1]>", "1, 18, 6, 9", "18, 1, 3, 3", "18"},
};

/// The nodes that round a value, which is then read as VALUEr.
std::string rounded(const std::string& value, const std::string& scale = "scale", const std::string& zero = "zero") {
  const std::string parameters = ", " + scale + ", " + zero + ") ";
  return value + "q = QuantizeLinear(" + value + parameters + value + "r = DequantizeLinear(" + value + "q" +
         parameters;
}

/// A convolution with the weights VALUEw, whose result is rounded.
std::string layer(const std::string& value, const std::string& input, const std::string& attributes = "") {
  return value + "f = DequantizeLinear(" + value + "w, fine) " + value + " = Conv " + attributes + " (" + input + ", " +
         value + "f) " + rounded(value);
}

TEST_CASE("ConvInteger is exact") {
  std::vector<Comparison> cases;
  cases.reserve(geometries.size());
  for (const Geometry& shape : geometries) {
    cases.push_back({"y = ConvInteger " + shape.attributes + " (x, w, x_zero, w_zero)",
                     {"uint8[" + shape.input + "]", "const uint8[" + shape.weights + "]", "uint8 {200}",
                      "const uint8[" + shape.outputs + "]"},
                     std::nullopt,
                     0});
    cases.push_back({"y = ConvInteger " + shape.attributes + " (x, w, x_zero)",
                     {"int8[" + shape.input + "]", "const bell int8[" + shape.weights + "]", "int8 {-77}"},
                     std::nullopt,
                     0});
  }
  // Of these weights, only the first eight are in pairs whose products overflow int16, or come nearest to it.
  std::string saturating = "const int8[1, 400, 1] {127, 127, -128, -128, 65, 64, -64, -64";
  for (int channel = 8; channel < 400; ++channel) {
    saturating += channel % 2 == 0 ? ", -128" : ", 127";
  }
  cases.push_back({"y = ConvInteger(x, w)", {"uint8[1, 400, 7] {255}", saturating + "}"}, std::nullopt, 0});
  // The sum is odd and far above 2^24, and pairs of its products overflow int16.
  cases.push_back({"y = ConvInteger(x, w) z = ConvInteger(x, u)",
                   {"uint8[1, 2050, 3] {255}", "const int8[2, 2050, 1] {-127}", "const uint8[3, 2050, 1]"},
                   std::nullopt,
                   0});
  cases.push_back({"y = ConvInteger(x, w)", {"uint8[1, 301, 2]", "const int8[2, 301, 1]"}, {{"ConvInteger"}}, 0});
  // A depthwise convolution sums floats.
  cases.push_back({"y = ConvInteger <group = 2> (x, w)",
                   {"uint8[1, 2, 302]", "const int8[2, 1, 301]"},
                   {{"reference:ConvInteger"}},
                   0});
  check_against_reference(cases);
}

TEST_CASE("QLinearConv rounds as the reference does") {
  std::vector<Comparison> cases;
  cases.reserve(geometries.size());
  for (const Geometry& shape : geometries) {
    cases.push_back(
        {"y = QLinearConv " + shape.attributes + " (x, xs, xz, w, ws, wz, ys, yz, b)",
         {"int8[" + shape.input + "]", "const float {0.5}", "const int8 {-3}", "const int8[" + shape.weights + "]",
          "const float[" + shape.outputs + "] {0.125}", "const int8[" + shape.outputs + "] {2}", "const float {16}",
          "const int8 {9}", "const int32[" + shape.outputs + "]"},
         std::nullopt,
         0});
    cases.push_back(
        {"y = QLinearConv " + shape.attributes + " (x, xs, xz, w, ws, wz, ys, yz)",
         {"uint8[" + shape.input + "]", "const float {0.5}", "uint8 {131}", "const bell int8[" + shape.weights + "]",
          "const float {0.125}", "const int8 {0}", "const float {32}", "uint8 {100}"},
         std::nullopt,
         0});
  }
  check_against_reference(cases);
}

TEST_CASE("a convolution between quantization nodes is one step") {
  std::vector<Comparison> cases;
  cases.reserve(geometries.size());
  for (const Geometry& shape : geometries) {
    cases.push_back(
        {"x = DequantizeLinear(integers, xs, xz) w = DequantizeLinear <axis = 0> (wq, ws) "
         "b = DequantizeLinear(bq, bs) c = Conv " +
             shape.attributes +
             " (x, w, b) r = Relu(c) "
             "q = QuantizeLinear(r, ys, yz) y = DequantizeLinear(q, ys, yz)",
         {"uint8[" + shape.input + "]", "const float {0.5}", "const uint8 {120}", "const int8[" + shape.weights + "]",
          "const float[" + shape.outputs + "] {0.125}", "const int32[" + shape.outputs + "]", "const float {0.0625}",
          "const float {8}", "const int8 {-100}"},
         {{"DequantizeLinear", "QuantizedConv+Relu"}},
         0});
  }
  check_against_reference(cases);
}

TEST_CASE("quantized weights on a floating-point input may go through Winograd") {
  check_against_reference(
      {{"w = DequantizeLinear(wq, ws, wz) y = Conv(x, w)",
        {"const int8[24, 32, 3, 3]", "const float {0.125}", "const int8 {3}", "float[1, 32, 26, 27]"},
        {{"QuantizedConv"}},
        1e-5}});
}

const std::string dequantized = "x = DequantizeLinear(integers, scale, zero) ";

/// For nodes that start with `dequantized` and a `layer`.
std::vector<std::string> operands_for(const std::string& input, const std::string& weights,
                                      const std::vector<std::string>& rest) {
  std::vector<std::string> all{"uint8[" + input + "]", "const float {0.25}", "const uint8 {130}", weights,
                               "const float {0.001953125}"};
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

TEST_CASE("values between quantized convolutions are stored as 8-bit integers") {
  const std::string padded = "<pads = [1, 1, 1, 1]>";
  std::vector<Comparison> cases;
  // Few pairs of bell-shaped weights could saturate a dot product, and many uniform ones.
  for (const std::string form : {"const bell int8[", "const int8["}) {
    for (const std::string channels : {"9", "20", "168"}) {
      const std::string square = form + channels + ", " + channels;
      cases.push_back(
          {dequantized + layer("a", "x", padded) + layer("b", "ar", padded) + layer("c", "br") +
               "s = Add(cr, ar) t = Relu(s) " + rounded("t", "coarse", "signed") + layer("d", "tr") + "y = Add(tr, dr)",
           operands_for(
               "2, 3, 4, 5", form + channels + ", 3, 3, 3]",
               {square + ", 3, 3]", square + ", 1, 1]", "const float {0.5}", "const int8 {-128}", square + ", 1, 1]"}),
           {{"DequantizeLinear", "QuantizedConv", "QuantizedConv", "QuantizedConv+Add+Relu", "QuantizedConv+Add"}},
           0,
           3});
    }
  }
  // A reader that needs floats, and a result of the graph.
  cases.push_back({dequantized + layer("a", "x") + layer("b", "ar") + "m = GlobalMaxPool(ar)",
                   operands_for("1, 8, 3, 3", "const int8[8, 8, 1, 1]", {"const int8[8, 8, 1, 1]"}), std::nullopt, 0,
                   0});
  check_against_reference(cases);
}

TEST_CASE("pools and concatenations keep their values quantized") {
  const auto network = [](const std::string& pool) {
    return dequantized + layer("a", "x") + "p = MaxPool " + pool + " (ar) " + rounded("p") + layer("b", "pr") +
           "n = Neg(br) j = Concat <axis = 1> (pr, n, pr) " + rounded("j", "coarse", "signed") + layer("c", "jr");
  };
  const std::vector<std::string> operands = operands_for(
      "2, 8, 9, 11", "const bell int8[70, 8, 1, 1]",
      {"const bell int8[4, 70, 1, 1]", "const float {0.5}", "const int8 {5}", "const bell int8[3, 144, 1, 1]"});
  check_against_reference({
      {network("<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>"),
       operands,
       {{"DequantizeLinear", "QuantizedConv", "QuantizedMaxPool", "QuantizedConv+Neg", "QuantizedConcat",
         "QuantizedConv"}},
       0,
       3},
      {network("<kernel_shape = [2, 3], dilations = [2, 3]>"), operands, std::nullopt, 0, 3},
  });
  // The pool declines a window of nothing but padding, so its input is dequantized for its members.
  check_against_reference({{network("<kernel_shape = [1, 2], dilations = [1, 12], pads = [0, 1, 0, 1]>"),
                            operands,
                            {{"DequantizeLinear", "QuantizedConv", "reference:MaxPool", "QuantizeLinear",
                              "DequantizeLinear", "QuantizedConv+Neg", "QuantizedConcat", "QuantizedConv"}},
                            0,
                            2}});
}

TEST_CASE("an element-wise function of a rounded value is a table") {
  const std::string weights = "const bell int8[12, 12, 1, 1]";
  const std::string gate = dequantized + layer("a", "x") + "g = Sigmoid(ar) " + rounded("g", "fine", "none");
  check_against_reference({
      {gate + "m = Mul(ar, gr) " + rounded("m") + layer("b", "mr"),
       operands_for("1, 12, 7, 9", weights, {"const uint8 {0}", weights}),
       {{"DequantizeLinear", "QuantizedConv+Sigmoid+Mul", "QuantizedConv"}},
       0,
       1},
      {dequantized + layer("a", "x") + "s = Add(ar, three) c = Clip(s, low, high) y = Mul(c, ar)",
       operands_for("1, 12, 7, 9", weights, {"const float {3}", "const float {0}", "const float {6}"}),
       {{"DequantizeLinear", "QuantizedConv+Add+Clip+Mul"}},
       0},
      // The gate is read twice, so no table can hide it.
      {gate + "m = Mul(ar, gr) o = GlobalMaxPool(gr)", operands_for("1, 12, 7, 9", weights, {"const uint8 {0}"}),
       std::nullopt, 0},
  });
}

TEST_CASE("a quantized separable block rounds after each of its parts") {
  std::vector<Comparison> cases;
  for (const std::string size : {"5, 6", "31, 12", "90, 50"}) {
    cases.push_back(
        {"x = DequantizeLinear(integers, scale, zero) u = DequantizeLinear(uq, fine) e = Conv(x, u) " + rounded("e") +
             "v = DequantizeLinear(vq, fine) d = Conv <group = 40, pads = [1, 1, 1, 1]> (er, v) " + rounded("d") +
             "w = DequantizeLinear(wq, fine) p = Conv(dr, w) " + rounded("p") + "s = Add(pr, x) a = Relu(s) " +
             rounded("a"),
         {"uint8[1, 10, " + size + "]", "const float {0.25}", "const uint8 {130}", "const int8[40, 10, 1, 1]",
          "const float {0.00390625}", "const int8[40, 1, 3, 3]", "const int8[10, 40, 1, 1]"},
         {{"DequantizeLinear", "QuantizedConv+Conv+Conv+Add+Relu"}},
         0});
    cases.push_back({dequantized + layer("a", "x") + layer("e", "ar") +
                         layer("d", "er", "<group = 40, pads = [1, 1, 1, 1]>") + layer("p", "dr") + "s = Add(pr, ar) " +
                         rounded("s") + layer("b", "sr"),
                     operands_for("1, 8, " + size, "const bell int8[12, 8, 1, 1]",
                                  {"const bell int8[40, 12, 1, 1]", "const int8[40, 1, 3, 3]",
                                   "const bell int8[12, 40, 1, 1]", "const bell int8[5, 12, 1, 1]"}),
                     {{"DequantizeLinear", "QuantizedConv", "QuantizedConv+Conv+Conv+Add", "QuantizedConv"}},
                     0,
                     2});
  }
  check_against_reference(cases);
}

}  // namespace
}  // namespace tenon::testing
