// Matmuls by weights with a scale for each block, in float32 and in int8.
#include <array>

#include "tests/backends/cpu-onednn/dense/operands.hpp"

namespace tenon::testing {
namespace {

struct BlockMatmul {
  int rows;
  int depth;
  int columns;
  int bits = 4;
  int block = 32;
  int accuracy_level = 0;

  int blocks() const { return (depth + block - 1) / block; }
  std::string op() const {
    return fmt::format("com.microsoft.MatMulNBits<K = {}, N = {}, bits = {}, block_size = {}, accuracy_level = {}>",
                       depth, columns, bits, block, accuracy_level);
  }
  std::string input(const char* type = "float") const { return fmt::format("{}[{}, {}]", type, rows, depth); }
  std::string weights() const { return fmt::format("const uint8[{}, {}, {}]", columns, blocks(), block * bits / 8); }
  std::string parameters(const char* type = "float") const {
    return fmt::format("const {}[{}, {}]", type, columns, blocks());
  }
  std::string packed_zero_points() const {
    return fmt::format("const uint8[{}, {}]", columns, (blocks() * bits + 7) / 8);
  }
};

/// Each height of tile, partial panels and blocks, blocks that are split, and several slabs and tasks.
constexpr std::array block_matmuls{
    BlockMatmul{1, 96, 70},          BlockMatmul{2, 64, 33, 4, 16},  BlockMatmul{3, 40, 5},
    BlockMatmul{9, 128, 17, 4, 64},  BlockMatmul{1, 600, 9, 4, 512}, BlockMatmul{29, 672, 64},
    BlockMatmul{140, 64, 40, 4, 64},
};

/// Rounding an input to 8 bits moves it by up to 1/254 of its block's largest.
constexpr double int8_tolerance = 1e-2;

TEST_CASE("MatMulNBits runs on its packed blocks, in float32 or int8") {
  for (BlockMatmul matmul : block_matmuls) {
    for (const int bits : {2, 4, 8}) {
      for (const int level : {0, 4}) {
        matmul.bits = bits;
        matmul.accuracy_level = level;
        const std::string op = "y = " + matmul.op();
        const std::string bias = fmt::format("const float[{}]", matmul.columns);
        check_against_reference({
            {op + "(x, w, s)",
             {matmul.input(), matmul.weights(), matmul.parameters()},
             Steps{"MatMulNBits"},
             level == 4 ? int8_tolerance : 1e-5},
            // Inputs of -1, 0 and 1 lose nothing in 8 bits.
            {"x = Round(a) " + op + R"((x, w, s, z, "", b))",
             {matmul.input(), matmul.weights(), matmul.parameters(),
              bits == 4 && matmul.rows > 2 ? matmul.parameters() : matmul.packed_zero_points(), bias},
             Steps{"Round", "MatMulNBits"},
             1e-5},
        });
      }
    }
  }
}

TEST_CASE("MatMulNBits in int8 does not saturate on the largest weights and inputs") {
  // oneDNN multiplies these in float32.
  Config config = config_for({"cpu-onednn", "reference"});
  config.backend_settings["cpu-onednn"]["kernels"] = "highway";
  for (const int bits : {2, 4, 8}) {
    for (const char* input : {" {1}", " {-1}"}) {
      const BlockMatmul matmul{30, 512, 20, bits, 256, 4};
      check_against_reference({{"y = " + matmul.op() + "(x, w, s)",
                                {matmul.input() + input, matmul.weights() + " {255}", matmul.parameters()}}},
                              config);
    }
  }
}

TEST_CASE("MatMulNBits keeps NaN, infinities and zeros") {
  for (const int level : {0, 4}) {
    for (const char* value : {"nan", "inf", "-inf", "0"}) {
      for (const int rows : {1, 30}) {
        const BlockMatmul matmul{rows, 64, 40, 4, 32, level};
        std::string places = "0";
        for (int position = 1; position < 64; ++position) {
          places += position == 37 ? ", 1" : ", 0";
        }
        check_against_reference({{"t = Round(a) x = Where(is_special, value, t) y = " + matmul.op() + "(x, w, s, z)",
                                  {matmul.input() + (std::string(value).ends_with('f') ? "" : " {0}"),
                                   "const bool[64] {" + places + "}", fmt::format("float[1] {{{}}}", value),
                                   matmul.weights(), matmul.parameters(), matmul.packed_zero_points()}}});
      }
    }
  }
}

TEST_CASE("MatMulNBits has scales that fit in 16 bits, and float16 inputs") {
  for (const int level : {0, 4}) {
    for (const int rows : {1, 30}) {
      const BlockMatmul matmul{rows, 96, 40, 4, 32, level};
      const std::string op = "x = Round(a) y = " + matmul.op() + "(x, w, s)";
      check_against_reference({
          {op, {matmul.input("float16"), matmul.weights(), matmul.parameters("float16")}, {}, half_tolerance},
          {"s = Cast<to = 1>(narrow) " + op, {matmul.parameters("bfloat16"), matmul.input(), matmul.weights()}},
          {"s = Cast<to = 1>(narrow) " + op, {matmul.parameters("float16"), matmul.input(), matmul.weights()}},
          // It has the precision of a float16, but not the range.
          {op, {matmul.input(), matmul.weights(), matmul.parameters() + " {131200}"}},
      });
    }
  }
}

TEST_CASE("MatMulNBits reorders its input by g_idx") {
  const auto groups = [](auto group_of) {
    std::string text;
    for (int row = 0; row < 48; ++row) {
      text += fmt::format("{}{}", row > 0 ? ", " : "", group_of(row));
    }
    return fmt::format("const int32[48] {{{}}}", text);
  };
  for (const int level : {0, 4}) {
    const BlockMatmul matmul{3, 48, 20, 4, 16, level};
    for (const std::string& given : {groups([](int row) { return row % 3; }), groups([](int row) { return row / 16; }),
                                     groups([](int row) { return row % 2; })}) {
      check_against_reference(
          {{"x = Round(a) y = " + matmul.op() + "(x, w, s, z, g)",
            {matmul.input(), matmul.weights(), matmul.parameters(), matmul.packed_zero_points(), given}}});
    }
  }
}

TEST_CASE("MatMulBnb4 runs on its packed blocks") {
  // With a depth of 48 or 16, a block of the file spans columns.
  for (const auto [rows, depth, columns] : {std::array{1, 128, 70}, {2, 48, 35}, {13, 576, 33}, {5, 16, 3}}) {
    for (const int type : {0, 1}) {
      check_against_reference(
          {{fmt::format("h = com.microsoft.MatMulBnb4<K = {}, N = {}, block_size = 64, quant_type = {}>(x, w, s) "
                        "y = Relu(h)",
                        depth, columns, type),
            {fmt::format("float[{}, {}]", rows, depth), fmt::format("const uint8[{}]", depth * columns / 2),
             fmt::format("const float[{}]", (depth * columns + 63) / 64)},
            Steps{"MatMulBnb4+Relu"}}});
    }
  }
}

TEST_CASE("the gate and the up projection of a gated linear unit are one step") {
  const std::string swiglu = " t = Sigmoid(g) a = Mul(g, t) y = Mul(a, u)";
  for (const int rows : {1, 140}) {
    const BlockMatmul matmul{rows, 64, 500, 4, 32, 4};
    const std::vector<std::string> floats{matmul.input(), "const float[64, 500]", "const float[64, 500]"};
    check_against_reference({
        {"g = MatMul(x, v) u = MatMul(x, w)" + swiglu, floats, Steps{"MatMul+Sigmoid+Mul|MatMul+Mul"}},
        {"u = MatMul(x, v) g = MatMul(x, w)" + swiglu, floats, Steps{"MatMul|MatMul+Sigmoid+Mul+Mul"}},
        {"x = Round(r) g = " + matmul.op() + "(x, v, p) u = " + matmul.op() + "(x, w, q)" + swiglu,
         {matmul.input(), matmul.weights(), matmul.parameters(), matmul.weights(), matmul.parameters()},
         Steps{"Round", "MatMulNBits+Sigmoid+Mul|MatMulNBits+Mul"},
         1e-5},
    });
  }
}

TEST_CASE("matmuls of one input keep their own accuracy levels and zero points") {
  const BlockMatmul exact{2, 64, 40};
  const BlockMatmul rounded{2, 64, 40, 4, 32, 4};
  check_against_reference(
      {{"unread = " + rounded.op() + "(x, w, s) tiny = Mul(unread, zero) y = " + exact.op() +
            "(x, w, s) z = " + exact.op() + "(x, w, s, p)",
        {exact.input(), exact.weights(), exact.parameters(), "float[1] {0}", exact.packed_zero_points()},
        {},
        1e-5}});
}

}  // namespace
}  // namespace tenon::testing
