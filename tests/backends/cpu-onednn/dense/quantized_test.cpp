// Quantization, and matmuls on packed integer weights.
#include "core/report/plan_report.hpp"
#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

namespace {

struct Sizes {
  int rows, depth, columns;
};

const std::vector<Sizes> table{{1, 64, 150}, {2, 128, 16}, {3, 33, 7}, {17, 576, 41}, {140, 1, 70}};

}  // namespace

TEST_CASE("tensors are quantized and dequantized exactly") {
  const std::string values = "float[11] {nan, inf, -inf, 0.25, 0.75, -0.25, 1.25, 63, -70, 1e9, 0}";
  check_against_reference({
      {"y = QuantizeLinear(x, s, z)", {values, "const float {0.5}", "const uint8 {101}"}, {}, 0},
      {"y = QuantizeLinear(x, s, z)", {values, "const float {0.5}", "const int8 {-3}"}, {}, 0},
      {"y = DequantizeLinear(x, s, z)", {"int8[300]", "const float {0.1}", "const int8 {-3}"}, {}, 0},
      {"y, s, z = DynamicQuantizeLinear(x)", {"float[211, 200]"}, {}, 0},
      {"y, s, z = DynamicQuantizeLinear(x)", {"float[3] {2, nan, -1}"}, {}, 0},
  });
}

TEST_CASE("a dynamically quantized matmul is fused with its scales") {
  const std::string nodes = R"(
      integers, x_scale, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(integers, w, zero, w_zero)
      floats = Cast<to = 1>(sums)  scale = Mul(x_scale, w_scale)  scaled = Mul(floats, scale)  y = Add(scaled, bias))";
  const Steps steps{"DynamicQuantizeLinear", "MatMulInteger+Cast+Mul+Mul+Add"};
  for (const auto [rows, depth, columns] : table) {
    const std::string input = fmt::format("float[{}, {}]", rows, depth);
    const std::string matrix = fmt::format("[{}, {}]", depth, columns);
    const std::string row = fmt::format("[{}]", columns);
    check_against_reference({
        {nodes, {input, "const int8" + matrix, "const int8", "const float", "const float" + row}, steps},
        {nodes, {input, "const bell int8" + matrix, "const int8" + row, "const float", "const float" + row}, steps},
        {nodes, {input, "const uint8" + matrix, "const uint8" + row, "const float" + row, "const float"}, steps},
    });
  }
  // Pairs of these products overflow int16.
  check_against_reference({{"s = MatMulInteger(a, b, z) r = Cast<to = 1>(s) y = Mul(r, k)",
                            {"int8[2, 40] {127}", "const int8[40, 3] {-128}", "int8 {-128}", "float {1}"},
                            Steps{"MatMulInteger+Cast+Mul"},
                            0}});
}

TEST_CASE("a lone MatMulInteger gives exact sums") {
  const Steps steps{"MatMulInteger"};
  for (const auto [rows, depth, columns] : table) {
    const std::string input = fmt::format("[{}, {}]", rows, depth);
    const std::string matrix = fmt::format("[{}, {}]", depth, columns);
    check_against_reference({
        {"y = MatMulInteger(a, b)", {"uint8" + input, "const bell int8" + matrix}, steps, 0},
        {"y = MatMulInteger(a, b, a_zero, b_zero)",
         {"int8" + input, "const uint8" + matrix, "int8", fmt::format("const uint8[{}]", columns)},
         steps,
         0},
    });
  }
  // No float32 holds this sum.
  check_against_reference(
      {{"y = MatMulInteger(a, b)", {"uint8[2, 1001] {255}", "const uint8[1001, 3] {255}"}, steps, 0}});
}

TEST_CASE("QLinearMatMul rounds as the reference does") {
  const std::string nodes = "y = QLinearMatMul(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero)";
  for (const auto [rows, depth, columns] : table) {
    const std::string matrix = fmt::format("[{}, {}]", depth, columns);
    const std::string row = fmt::format("[{}]", columns);
    check_against_reference({
        {nodes,
         {fmt::format("uint8[{}, {}]", rows, depth), "float {0.25}", "uint8 {120}", "const bell int8" + matrix,
          "const float" + row + " {0.125}", "const int8" + row + " {3}", "const float {32}", "const uint8 {90}"},
         Steps{"QLinearMatMul"},
         0},
        {nodes,
         {fmt::format("int8[2, {}, {}]", rows, depth), "const float {0.25}", "const int8 {-5}", "const uint8" + matrix,
          "const float {0.125}", "const uint8 {128}", "const float {8}", "const int8 {-20}"},
         Steps{"QLinearMatMul"},
         0},
    });
  }
}

TEST_CASE("dequantized weights stay packed as integers") {
  const std::string weights = "w = DequantizeLinear<axis = 1>(integers, scale, zero) y = MatMul(x, w)";
  for (const auto [rows, depth, columns] : table) {
    const std::string input = fmt::format("[{}, {}]", rows, depth);
    const std::string matrix = fmt::format("[{}, {}]", depth, columns);
    const std::string row = fmt::format("[{}]", columns);
    const std::string blocks = fmt::format("[{}, {}]", (depth + 31) / 32, columns);
    check_against_reference({
        {weights,
         {"const int8" + matrix, "const float" + row, "const int8" + row, "float" + input},
         Steps{"QuantizedMatMul"},
         1e-5},
        {"x = DequantizeLinear(a, x_scale, offset) " + weights,
         {"uint8" + input, "const float {0.013}", "const uint8", "const int8" + matrix, "const float" + row,
          "const int8" + row},
         Steps{"QuantizedMatMul"}},
        {"w = DequantizeLinear<axis = 0, block_size = 32>(integers, scale, zero) y = MatMul(x, w)",
         {"const uint8" + matrix, "const float" + blocks, "const uint8" + blocks, "float" + input},
         Steps{"QuantizedMatMul"},
         1e-5},
        {"x = DequantizeLinear(a, x_scale) w = DequantizeLinear<axis = 0>(integers, scale) b = DequantizeLinear(c, "
         "x_scale) "
         "y = Gemm<transB = 1>(x, w, b)",
         {"int8" + input, "const float {0.02}", fmt::format("const bell int8[{}, {}]", columns, depth),
          "const float" + row, "const int32" + row},
         Steps{"QuantizedGemm"}},
    });
  }
  check_against_reference({{"w = DequantizeLinear(integers, scale) y = MatMul(x, w)",
                            {"const int4[3, 3] {-8, 7, 0, 1, -1, 5, 2, -3, 4}", "const float", "float[2, 3]"},
                            Steps{"QuantizedMatMul"}}});
}
