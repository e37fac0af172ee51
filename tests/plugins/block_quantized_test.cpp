// The operators of ort-contrib on weights with a scale for each block.
#include <cmath>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config with_block_operators() {
  Config config = config_for();
  config.plugins = {"ort-contrib"};
  return config;
}

/// Packs each row of `columns` integers from the lowest bits up, into whole bytes.
Tensor pack_rows(const Tensor& quantized, std::int64_t columns, std::int64_t bits) {
  const std::int64_t rows = quantized.shape()[0];
  const std::int64_t pitch = ((columns * bits) + 7) / 8;
  std::vector<std::uint8_t> bytes(rows * pitch);
  for (std::int64_t position = 0; position < rows * columns; ++position) {
    const std::int64_t bit = (position / columns * pitch * 8) + (position % columns * bits);
    bytes[bit / 8] += quantized.values<std::uint8_t>()[position] << (bit % 8);
  }
  return Tensor::from({rows, pitch}, bytes);
}

TEST_CASE("ort-contrib: MatMulNBits equals the matmul with the weights that its integers stand for") {
  // Three blocks of 16, of which the last is cut short.
  constexpr std::int64_t inner = 40;
  constexpr std::int64_t columns = 5;
  const Tensor input = random_tensor(DType::float32, {2, inner}, 1);
  const Tensor scales = random_tensor(DType::float32, {columns, 3}, 2, 0, 0.01);
  for (const std::int64_t bits : {2, 4, 8}) {
    CAPTURE(bits);
    const Tensor quantized = random_tensor(DType::uint8, {columns, 48}, 3, 0, std::exp2(bits) - 1);
    const Tensor zeros = random_tensor(DType::uint8, {columns, 3}, 4, 0, std::exp2(bits) - 1);
    std::vector<float> expected(2 * columns);
    for (std::int64_t position = 0; position < 2 * columns * inner; ++position) {
      const std::int64_t step = position % inner;
      const std::int64_t column = position / inner % columns;
      const std::int64_t block = (column * 3) + (step / 16);
      const int level = quantized.values<std::uint8_t>()[(column * 48) + step] - zeros.values<std::uint8_t>()[block];
      expected[position / inner] += input.values<float>()[(position / inner / columns * inner) + step] *
                                    static_cast<float>(level) * scales.values<float>()[block];
    }
    const std::string model = model_around(
        "y = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16, bits = " + std::to_string(bits) +
            ">(x, w, s, z)",
        {{"float[M, 40]"}, {"", pack_rows(quantized, 48, bits)}, {"", scales}, {"", pack_rows(zeros, 3, bits)}});
    const Value actual = run(Runtime(with_block_operators()).load_bytes(model), {input})[0];
    CHECK(difference(actual, Tensor::from({2, columns}, expected)) == "");
  }
}

TEST_CASE("ort-contrib: the defaults and faults of MatMulNBits") {
  const std::string matmul = "y = com.microsoft.MatMulNBits<K = 2, N = 1, block_size = ";
  const std::vector<const char*> inputs{"float16[2] {1, 10}", "uint8[1, 1, 8] {169}", "float16[1] {0.5}"};
  // The quantized values are 9 and 10, and the zero point is 8 unless it is given.
  check_runs(
      {
          {matmul + "16, weight_prepacked = 0>(x, w, s)", inputs, {"float16[1] {10.5}"}},
          {matmul + R"(16>(x, w, s, z, "", s))",
           {inputs[0], inputs[1], inputs[2], "float16[1] {9}"},
           {"float16[1] {5.5}"}},
          // The first input is in the second block. All inputs but the first two are zero.
          {R"(y = com.microsoft.MatMulNBits<K = 17, N = 1, block_size = 16>(x, w, s, "", g))",
           {"float[17] {1, 10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}", "uint8[1, 2, 8] {169}",
            "float[2] {1, 100}", "int32[17] {1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}"},
           {"float[1] {120}"}},
          {matmul + R"(16>(x, w, s, "", "", b))",
           {"float[2, 2] {1}", "uint8[0, 1, 8] {}", "float[0] {}", "float[1] {3}"},
           {"float[2, 1] {3, 3}"}},
      },
      with_block_operators());
  check_refusals(
      {
          {matmul + "24>(x, w, s)", inputs, "block_size must be a power of 2 from 16 up, got 24"},
          {matmul + "32>(x, w, s)", inputs, "the elements of weight and the attributes must match, got 8 and 16"},
          {matmul + "16, weight_prepacked = 1>(x, w, s)", inputs, "weight_prepacked is not supported"},
          {matmul + "16, bits = 3>(x, w, s)", inputs, "bits must be 2, 4 or 8, got 3"},
          {matmul + R"(16>(x, w, s, "", g))",
           {inputs[0], inputs[1], inputs[2], "int32[2] {0, 1}"},
           "g_idx must be from 0 to 0, got 1"},
          {matmul + R"(16>(x, w, s, "", g))",
           {inputs[0], inputs[1], inputs[2], "int32[1] {0}"},
           "the elements of g_idx must be at least 2, got 1"},
      },
      with_block_operators());
}

TEST_CASE("ort-contrib: MatMulBnb4") {
  const std::string matmul = "y = com.microsoft.MatMulBnb4<K = 3, N = 2, block_size = 16, quant_type = ";
  // The codes are 3, 5, 15 and 0, 7, 11.
  const char* codes = "uint8[3] {53, 240, 123}";
  const std::vector<const char*> inputs{"float[3] {1, 10, 100}", codes, "float[1] {2}"};
  check_runs(
      {
          {matmul + "0>(x, w, s)", inputs, {"float[2] {-38, -195}"}},
          {matmul + "1>(x, w, s)", inputs, {"float[2] {195.514696, 65.583048}"}},
          {matmul + "0, transB = 0>(x, w, s)",
           {"float16[2] {1, 10}", codes, "float16[1] {2}"},
           {"float16[3] {2, 6, -20.5}"}},
      },
      with_block_operators());
  check_refusals(
      {
          {matmul + "2>(x, w, s)", inputs, "quant_type must be 0 for FP4 or 1 for NF4, got 2"},
          {matmul + "0, transB = 0>(x, w, s)", inputs, "the input's last size and N must match, got 3 and 2"},
          {matmul + "0>(x, w, s)", {inputs[0], "uint8[2] {0}", inputs[2]}, "the elements of weight and the attributes"},
          {matmul + "0>(x, w, s)", {inputs[0], codes, "float[2] {0}"}, "the elements of absmax and the attributes"},
      },
      with_block_operators());
}

TEST_CASE("ort-contrib: GatherBlockQuantized") {
  const std::string gather = "y = com.microsoft.GatherBlockQuantized<block_size = ";
  const char* bytes = "uint8[2, 1] {169, 228}";
  const char* last = "int64[1] {-1}";
  const char* scales = "float[2, 1] {1, 0.5}";
  const char* nibbles = "int4[2, 3] {-8, 0, 7, 1, 2, 3}";
  check_runs(
      {
          {gather + "16>(d, i, s)", {bytes, "int32[2, 1] {1, 0}", scales}, {"float[2, 1, 2] {-2, 3, 1, 2}"}},
          {gather + "16, bits = 8>(d, i, s)", {bytes, last, "float16[2, 1] {1, 0.5}"}, {"float16[1, 1] {50}"}},
          {gather + "16, bits = 2>(d, i, s)", {bytes, last, scales}, {"float[1, 4] {-1, -0.5, 0, 0.5}"}},
          // Each row of zero points has a byte of its own.
          {gather + "16>(d, i, s, z)", {bytes, last, scales, "uint8[2, 1] {80, 2}"}, {"float[1, 2] {1, 6}"}},
          {gather + "16, bits = 8>(d, i, s)",
           {"uint8[1, 17] {129}", last, "float[1, 2] {2, 3}"},
           {"float[1, 17] {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3}"}},
          {gather + "16, gather_axis = 1>(d, i, s, z)",
           {nibbles, last, scales, "int4[2, 1] {-1, 2}"},
           {"float[2, 1] {8, 0.5}"}},
          {gather + "16, quantize_axis = 0>(d, i, s)",
           {nibbles, "int64 {0}", "float[1, 3] {1, 2, 3}"},
           {"float[3] {-8, 0, 21}"}},
          {gather + "0>(d, i, s)",
           {"float8e4m3fn[2, 2] {1, 2, -0.5, 448}", last, "float[1, 1] {2}"},
           {"float[1, 2] {-1, 896}"}},
      },
      with_block_operators());
  check_refusals(
      {
          {gather + "16>(d, i, s)", {bytes, "int64 {2}", scales}, "index 2 is out of range for axis 0 of size 2"},
          {gather + "0>(d, i, s)", {bytes, last, scales}, "block_size must be from 1"},
          {gather + "16, bits = 8>(d, i, s)", {nibbles, last, scales}, "bits must be 4 for data of type int4, got 8"},
          {gather + "16, gather_axis = 1>(d, i, s)",
           {bytes, last, scales},
           "uint8 data is gathered along its first axis"},
          {gather + "16, quantize_axis = 2>(d, i, s)", {nibbles, last, scales}, "quantize_axis 2 is out of range"},
          {gather + "16>(d, i, s)", {bytes, last, "float[2, 2] {1}"}, "the blocks of scales and of data must match"},
          {gather + "16>(d, i, s)", {bytes, last, "float[1, 1] {1}"}, "the other sizes of scales and data must match"},
          {gather + "16>(d, i, s, z)", {bytes, last, scales, "uint8[1, 1] {0}"}, "the sizes of zero_points and scales"},
      },
      with_block_operators());
}

}  // namespace
}  // namespace tenon::testing
