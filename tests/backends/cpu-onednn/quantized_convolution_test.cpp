// Quantised convolutions. Scales are powers of two, so that the results must equal the reference's exactly.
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
    {"<group = 1>", "1, 9, 4, 4", "10, 9, 2, 2", "10"},
    {"<group = 18, pads = [1, 1, 1, 1]>", "1, 18, 6, 9", "18, 1, 3, 3", "18"},
};

TEST_CASE("ConvInteger is exact") {
  std::vector<Comparison> cases;
  cases.reserve(geometries.size());
  for (const Geometry& shape : geometries) {
    cases.push_back({"y = ConvInteger " + shape.attributes + " (x, w, x_zero, w_zero)",
                     {"uint8[" + shape.input + "]", "const uint8[" + shape.weights + "]", "uint8 {200}",
                      "const uint8[" + shape.outputs + "]"},
                     std::nullopt,
                     0});
  }
  // The sum is odd and far above 2^24, and pairs of its products overflow int16.
  cases.push_back({"y = ConvInteger(x, w) z = ConvInteger(x, u)",
                   {"uint8[1, 2050, 3] {255}", "const int8[2, 2050, 1] {-127}", "const uint8[3, 2050, 1]"},
                   std::nullopt,
                   0});
  cases.push_back(
      {"y = ConvInteger(x, w)", {"uint8[1, 301, 2]", "const int8[2, 301, 1]"}, {{"reference:ConvInteger"}}, 0});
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
  }
  check_against_reference(cases);
}

TEST_CASE("a convolution between quantisation nodes is one step") {
  std::vector<Comparison> cases;
  cases.reserve(geometries.size());
  for (const Geometry& shape : geometries) {
    cases.push_back(
        {"x = DequantizeLinear(codes, xs, xz) w = DequantizeLinear <axis = 0> (wq, ws) "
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

TEST_CASE("only dequantised weights may go through Winograd") {
  const std::string input = "uint8[1, 32, 26, 27]";
  const std::string weights = "const int8[24, 32, 3, 3]";
  check_against_reference({
      {"y = ConvInteger(x, w)", {input, weights}, std::nullopt, 0},
      {"x = DequantizeLinear(codes, xs) w = DequantizeLinear(wq, ws, wz) y = Conv(x, w)",
       {input, "const float {0.5}", weights, "const float {0.125}", "const int8 {3}"},
       {{"DequantizeLinear", "QuantizedConv"}},
       1e-5},
  });
}

TEST_CASE("a quantised separable block rounds after each of its parts") {
  const auto rounded = [](const std::string& value) {
    return value + "q = QuantizeLinear(" + value + ", step, zero) " + value + "r = DequantizeLinear(" + value +
           "q, step, zero) ";
  };
  std::vector<Comparison> cases;
  for (const std::string size : {"5, 6", "31, 12", "90, 50"}) {
    cases.push_back(
        {"x = DequantizeLinear(codes, step, zero) u = DequantizeLinear(uq, fine) e = Conv(x, u) " + rounded("e") +
             "v = DequantizeLinear(vq, fine) d = Conv <group = 40, pads = [1, 1, 1, 1]> (er, v) " + rounded("d") +
             "w = DequantizeLinear(wq, fine) p = Conv(dr, w) " + rounded("p") + "s = Add(pr, x) a = Relu(s) " +
             rounded("a"),
         {"uint8[1, 10, " + size + "]", "const float {0.25}", "const uint8 {130}", "const int8[40, 10, 1, 1]",
          "const float {0.00390625}", "const int8[40, 1, 3, 3]", "const int8[10, 40, 1, 1]"},
         {{"DequantizeLinear", "QuantizedConv+Conv+Conv+Add+Relu"}},
         0});
  }
  check_against_reference(cases);
}

}  // namespace
}  // namespace tenon::testing
