// The quantized operators against `reference`, and against ort-contrib's kernels for the host.
#include "tests/backends/cuda/cases.hpp"

namespace tenon::testing {
namespace {

void check_quantizers(const Config& config) {
  const std::string edges = "float[11] {-inf, -300, -1.25, -0.75, -0.25, 0.25, 0.75, 3, 300, inf, nan}";
  for (const std::string type : {"uint8", "int8", "int16", "uint4", "int4", "int2"}) {
    check(config, {{"y = QuantizeLinear(x, s, z)", {edges, "float {0.5}", type + " {1}"}},
                   {"q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
                    {"float16[2, 3, 5]", "float16[3] {0.013, 0.1, 0.3}", type + "[3] {1, 0, 1}"}}});
  }
  check(config,
        {{"q = QuantizeLinear<block_size = 2, output_dtype = 22>(x, s) y = DequantizeLinear<block_size = 2>(q, s)",
          {"float[2, 5, 3]", "float[2, 3, 3]"}},
         {"y = DequantizeLinear<axis = 0>(x, s)", {"int32[3, 2]", "float[3]"}},
         {"p = Conv(x, w) q = QuantizeLinear(p, s) y = DequantizeLinear(q, s)",
          {"float[2, 4, 3, 5]", "const float[4, 4, 1, 1]", "const float {0.25}"},
          "Convert Conv QuantizeLinear DequantizeLinear Convert"}});
  for (const char* input : {"float[3, 900]", "float[2] {0}", "float[3] {1, nan, 7}", "float[0]"}) {
    check(config, {{"y, s, z = DynamicQuantizeLinear(x)", {input}}});
  }
}

void check_integer_matmuls(const Config& config) {
  const char* linear = "y = QLinearMatMul(a, as, az, b, bs, bz, s, z)";
  for (const std::string kind : {"", "const "}) {
    check(config,
          {{"y = MatMulInteger(a, b, az, bz)", {"uint8[2, 3, 37]", kind + "int8[37, 19]", "uint8[3]", "int8[19]"}},
           {"y = MatMulInteger(a, b)", {"int8[2, 1, 3, 5]", kind + "uint8[4, 5, 2]"}},
           {"y = MatMulInteger(a, b)", {"uint8[2, 0]", kind + "uint8[0, 3]"}},
           {linear,
            {"uint8[2, 3, 20]", "float[2, 3, 1]", "uint8[2, 3, 1]", kind + "uint8[2, 20, 5]", "float[5]", "uint8[5]",
             "float {9.7}", "int8 {-3}"}}});
  }
  check(config, {{"y = MatMulInteger(a, b)", {"uint8[1100] {255}", "uint8[1100] {255}"}},
                 // Every odd sum is a tie.
                 {linear,
                  {"int8[9, 1]", "float {0.1}", "int8 {0}", "int8[1, 2] {1, -1}", "float {0.5}", "int8 {0}",
                   "float {0.1}", "int8 {0}"}}});
}

void check_integer_convolutions(const Config& config) {
  const std::string window = "strides = [2, 1], dilations = [1, 2], pads = [1, 2, 0, 1]";
  for (const auto& [groups, filters] : {std::pair{1, 5}, {2, 18}, {6, 12}}) {
    const std::string weight = fmt::format("int8[{}, {}, 3, 2]", filters, 6 / groups);
    const std::string each = fmt::format("[{}]", filters);
    check(config, {{fmt::format("y = ConvInteger<group = {}, {}>(x, w, xz, wz)", groups, window),
                    {"uint8[2, 6, 5, 4]", weight, "uint8 {77}", "int8" + each}},
                   {fmt::format("y = QLinearConv<group = {}, {}>(x, xs, xz, w, ws, wz, s, z, b)", groups, window),
                    {"int8[2, 6, 5, 4]", "float {0.02}", "int8 {-5}", "const " + weight, "float" + each, "int8" + each,
                     "float {3}", "uint8 {120}", "int32" + each}}});
  }
  check(config, {{"y = ConvInteger(x, w)", {"uint8[1, 2, 3, 3, 4]", "uint8[3, 2, 2, 2, 2]"}},
                 {"y = ConvInteger<pads = [2, 0]>(x, w)", {"int8[2, 1, 7]", "int8[1, 1, 3]"}}});
}

/// Bytes of the whole range, which those that a case draws are not.
std::string codes(const std::string& shape, int count) {
  std::vector<int> bytes(count);
  std::ranges::generate(bytes, [state = 7]() mutable { return (state = state * 75 % 65537) % 256; });
  return fmt::format("const uint8[{}] {{{}}}", shape, fmt::join(bytes, ", "));
}

void check_packed_weights(const Config& config) {
  const Tolerance sums{1e-4, 1e-3};
  const auto nbits = [](int bits, int depth, const char* more) {
    return fmt::format("y = com.microsoft.MatMulNBits<K = {}, N = 7, bits = {}, block_size = 16>(x, w, s{})", depth,
                       bits, more);
  };
  // A decoding step, and a prompt.
  for (const int rows : {2, 9}) {
    const auto input = [rows](int depth, const char* type = "float") {
      return fmt::format("{}[1, {}, {}]", type, rows, depth);
    };
    for (const int bits : {2, 4, 8}) {
      const std::string weights = codes(fmt::format("7, 3, {}", 2 * bits), 42 * bits);
      const int zero_bytes = 7 * ((3 * bits + 7) / 8);
      check(config,
            {{nbits(bits, 48, ""), {input(48), weights, "float[21]"}},
             {nbits(bits, 40, R"(, z, "", b)"),
              {input(40), weights, "float[21]", codes(std::to_string(zero_bytes), zero_bytes), "float[7]"}},
             {nbits(bits, 35, ", z"), {input(35), weights, "float[21]", "float[21]"}}},
            sums);
    }
    check(config, {{nbits(4, 16, ", z"), {input(16, "float16"), codes("7, 1, 8", 56), "float16[7]", "float16[7]"}}},
          Tolerance{0.01, 0.03});
    check(config,
          {{nbits(4, 18, R"(, "", g)"),
            {input(18), codes("7, 2, 8", 112), "float[14]",
             "int32[18] {1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 0}"}},
           {nbits(4, 16, R"(, "", "", b)"), {input(16), "uint8[0]", "float[0]", "float[7]"}},
           {"y = com.microsoft.MatMulBnb4<K = 24, N = 5, block_size = 16, quant_type = 1>(x, w, s)",
            {input(24), codes("60", 60), "float[8]"}},
           {"y = com.microsoft.MatMulBnb4<K = 5, N = 8, block_size = 16, quant_type = 0, transB = 0>(x, w, s)",
            {input(8), codes("20", 20), "float[3]"}}},
          sums);
  }
  // Expanded, these weights fill one slab and part of another.
  check(config,
        {{R"(y = com.microsoft.MatMulNBits<K = 16384, N = 520, bits = 2, block_size = 256>(x, w, s, "", "", b))",
          {"float[9, 16384]", "const uint8[520, 64, 64]", "float[520, 64]", "float[520]"}}},
        Tolerance{1e-4, 0.02});
  check(config,
        {{"y = com.microsoft.GatherBlockQuantized<block_size = 16>(t, i, s, z)",
          {codes("4, 24", 96), "int64[2, 2] {3, -4, 1, 3}", "float16[4, 3]", codes("4, 2", 8)}},
         {"y = com.microsoft.GatherBlockQuantized<block_size = 16, bits = 2>(t, i, s)",
          {codes("4, 8", 32), "int32 {2}", "float[4, 2]"}},
         {"y = com.microsoft.GatherBlockQuantized<block_size = 16, gather_axis = -1, quantize_axis = 0>(t, i, s, z)",
          {"int4[20, 3]", "int32[2] {2, 0}", "float[2, 3]", "int4[2, 3]"}}});
}

void check_quantized(const Config& config) {
  SUBCASE("quantizing and dequantizing") { check_quantizers(config); }
  SUBCASE("integer matmuls") { check_integer_matmuls(config); }
  SUBCASE("integer convolutions") { check_integer_convolutions(config); }
  SUBCASE("packed weights") { check_packed_weights(config); }
}

TEST_CASE("in simulation, the quantized operators agree with reference") { check_quantized(simulated().config); }

TEST_CASE("on a GPU, the quantized operators agree with reference" * doctest::skip()) { check_quantized(gpu().config); }

}  // namespace
}  // namespace tenon::testing
