// Linear quantisation, and products of quantised matrices.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("QuantizeLinear rounds ties to even before it adds the zero point, and saturates") {
  check_runs({
      {"y = QuantizeLinear(x, scale, zero)",
       {"float[4] {1, 3, -inf, 999}", "float {2}", "int8 {1}"},
       {"int8[4] {1, 3, -128, 127}"}},
      {"y = QuantizeLinear(x, scale)", {"float[2] {-1, 300}", "float[1] {1}"}, {"uint8[2] {0, 255}"}},
      {"y = QuantizeLinear<axis = 0, output_dtype = 22>(x, scale)",
       {"float[3, 1] {8, 8, -80}", "float[3] {1, 2, 4}"},
       {"int4[3, 1] {7, 4, -8}"}},
      {"y = QuantizeLinear<block_size = 2>(x, scale)",
       {"float[2, 3] {8}", "float[2, 2] {1, 2, 4, 8}"},
       {"uint8[2, 3] {8, 8, 4, 2, 2, 1}"}},
      {"y = QuantizeLinear<output_dtype = 17, saturate = 0>(x, scale)",
       {"float[2] {3, 1000}", "float {2}"},
       {"float8e4m3fn[2] {1.5, nan}"}},
      {"y = QuantizeLinear<output_dtype = 5, precision = 10>(x, scale)",
       {"float[1] {2049}", "float {1}"},
       {"int16[1] {2048}"}},
  });
}

TEST_CASE("DequantizeLinear takes a scale for the tensor, for each place or for each block") {
  check_runs({
      {"y = DequantizeLinear(x, scale, zero)",
       {"uint8[2] {0, 255}", "float {0.5}", "uint8[1] {128}"},
       {"float[2] {-64, 63.5}"}},
      {"y = DequantizeLinear<axis = -1>(x, scale)",
       {"int32[2, 2] {1, 2, 3, 4}", "float16[2] {1, 10}"},
       {"float16[2, 2] {1, 20, 3, 40}"}},
      {"y = DequantizeLinear<axis = 0, block_size = 2, output_dtype = 1>(x, scale)",
       {"uint2[3] {1, 2, 3}", "float8e8m0[2] {1, 4}"},
       {"float[3] {1, 2, 12}"}},
  });
}

TEST_CASE("scales that do not fit are refused") {
  check_faults({
      {"y = QuantizeLinear(x, scale)",
       {"float[2, 3]", "float[2]"},
       "one for each of the 3 places along the axis, got 2"},
      {"y = QuantizeLinear(x, scale)", {"float[2]", "float[2]"}, "there must be one scale"},
      {"y = QuantizeLinear(x, scale)", {"float[2, 3]", "float[2, 3]"}, "rank 0 or 1 unless block_size is set"},
      {"y = QuantizeLinear<block_size = 2>(x, scale)",
       {"float[2, 5]", "float[2, 2]"},
       "blocks and of scales must match, got 3 and 2"},
      {"y = DequantizeLinear(x, scale, zero)",
       {"int8[2, 3]", "float[3]", "int8[2]"},
       "the scale and the zero point must match"},
      {"y = QuantizeLinear<output_dtype = 2>(x, scale, zero)", {"float[2]", "float", "int8"}, "got uint8 and int8"},
  });
}

TEST_CASE("DynamicQuantizeLinear's range includes zero") {
  check_runs({
      {"y, scale, zero = DynamicQuantizeLinear(x)",
       {"float[3] {-10, 0, 500}"},
       {"uint8[3] {0, 5, 255}", "float {2}", "uint8 {5}"}},
      {"y, scale, zero = DynamicQuantizeLinear(x)", {"float[2] {0}"}, {"uint8[2] {0}", "float {1}", "uint8 {0}"}},
      {"y, scale, zero = DynamicQuantizeLinear(x)", {"float[0] {}"}, {"uint8[0] {}", "float {1}", "uint8 {0}"}},
  });
}

TEST_CASE("quantised products take parameters for each row and each column") {
  const char* left = "uint8[2, 2] {1, 2, 3, 4}";
  const char* right = "int8[2, 2] {-1, 0, 2, 5}";
  check_runs({
      {"y = MatMulInteger(a, b)", {left, right}, {"int32[2, 2] {3, 10, 5, 20}"}},
      {"y = MatMulInteger(a, b, p, q)",
       {left, right, "uint8[2] {1, 2}", "int8[2] {1, -1}"},
       {"int32[2, 2] {1, 6, 0, 13}"}},
      {"y = MatMulInteger(a, b, p, q)", {"uint8[2] {1, 2}", right, "uint8 {3}", "int8[1] {1}"}, {"int32[2] {3, -2}"}},
      {"y = QLinearMatMul(a, s, p, b, t, q, u, r)",
       {left, "float[2] {1, 10}", "uint8[2] {0}", right, "float {1}", "int8 {0}", "float {2}", "int8 {31}"},
       {"int8[2, 2] {33, 36, 56, 127}"}},
  });
  check_faults({{"y = MatMulInteger(a, b, p)", {"uint8[2, 3]", "uint8[3, 2]", "uint8[3]"}, "a_zero_point has size 3"}});
}

}  // namespace
}  // namespace tenon::testing
