// Convolutions and pools, on inputs small enough to work out on paper.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* ramp = "float[1, 1, 5] {1, 2, 3, 4, 5}";
constexpr const char* digits = "float[1, 1, 2] {1, 10}";

TEST_CASE("sizes stay exact through windows") {
  check_types({
      {"y = Conv<pads = [1, 1]>(x, w)", {"float[N, 3, L]", "float[8, 3, 3]"}, {"float32[N, 8, L]"}},
      {R"(y = Conv<auto_pad = "SAME_UPPER", dilations = [2]>(x, w))",
       {"float[N, 3, L]", "float[8, 3, 3]"},
       {"float32[N, 8, L]"}},
      {"y = ConvTranspose<strides = [2], group = 3>(x, w)",
       {"float[N, 3, L]", "float[3, 2, 2]"},
       {"float32[N, 6, 2*L]"}},
      {"y = MaxPool<kernel_shape = [2], strides = [2]>(x)", {"float[N, C, L]"}, {"float32[N, C, L // 2]"}},
      {"y = Col2Im(x, image, block)", {"float[N, 6, L]", "int64[2]", "int64[2] {1, 2}"}, {"float32[N, 3, ?, ?]"}},
      {"y = MaxUnpool<kernel_shape = [2]>(x, i, s)",
       {"float[N, 3, 4]", "int64[N, 3, 4]", "int64[3]"},
       {"float32[N, 3, ?]"}},
  });
}

TEST_CASE("convolutions") {
  check_runs({
      {"y = Conv(x, w, b)", {ramp, digits, "float[1] {100}"}, {"float[1, 1, 4] {121, 132, 143, 154}"}},
      {"y = Conv<strides = [2], dilations = [2], pads = [1, 2]>(x, w)", {ramp, digits}, {"float[1, 1, 3] {20, 42, 4}"}},
      {R"(y = Conv<auto_pad = "", pads = [0, 1]>(x, w))", {ramp, digits}, {"float[1, 1, 5] {21, 32, 43, 54, 5}"}},
      {R"(y = Conv<auto_pad = "SAME_UPPER">(x, w))", {ramp, digits}, {"float[1, 1, 5] {21, 32, 43, 54, 5}"}},
      {R"(y = Conv<auto_pad = "SAME_LOWER">(x, w))", {ramp, digits}, {"float[1, 1, 5] {10, 21, 32, 43, 54}"}},
      {"y = Conv<group = 2>(x, w)",
       {"float16[2, 2, 1, 1] {1, 2, 3, 4}", "float16[4, 1, 1, 1] {1, 10, 2, 20}"},
       {"float16[2, 4, 1, 1] {1, 10, 4, 40, 3, 30, 8, 80}"}},
      {"y = Conv(x, w, b)", {"float[1, 0, 2] {}", "float[1, 0, 1] {}", "float[1] {7}"}, {"float[1, 1, 2] {7}"}},
      {"y = Conv<pads = [1, 0]>(x, w)", {"float[1, 1, 0] {}", digits}, {"float[1, 1, 0] {}"}},
      {"y = ConvInteger<pads = [1, 0]>(x, w, xz, wz)",
       {"uint8[1, 1, 2] {11, 12}", "int8[2, 1, 2] {1, 2, 3, 4}", "uint8 {10}", "int8[2] {0, 5}"},
       {"int32[1, 2, 2] {2, 5, -1, -4}"}},
      {"y = QLinearConv(x, xs, xz, w, ws, wz, ys, yz, b)",
       {"uint8[1, 1, 3] {10, 12, 255}", "float {0.5}", "uint8 {10}", "int8[1, 1, 1] {2}", "float {1}", "int8 {0}",
        "float {1}", "int8 {-1}", "int32[1] {1}"},
       {"int8[1, 1, 3] {-1, 1, 127}"}},
      {R"(y = DeformConv(x, w, offset, "", mask))",
       {"float[1, 1, 3] {2, 4, 8}", "float[1, 1, 1] {1}", "float[1, 1, 3] {0.5, nan, 0.75}",
        "float[1, 1, 3] {1, 1, 3}"},
       {"float[1, 1, 3] {3, 0, 6}"}},
      {R"(y, state = CausalConvWithState(x, w, "", past))",
       {"float[1, 1, 1] {3}", "float[1, 1, 3] {1, 10, 100}", "float[1, 1, 2] {1, 2}"},
       {"float[1, 1, 1] {321}", "float[1, 1, 2] {2, 3}"}},
  });
}

TEST_CASE("transposed convolutions and their relatives") {
  const char* pair = "float[1, 1, 2] {1, 2}";
  const char* taps = "float[1, 1, 3] {1, 10, 100}";
  check_runs({
      {"y = ConvTranspose<strides = [2]>(x, w)", {pair, taps}, {"float[1, 1, 5] {1, 10, 102, 20, 200}"}},
      {"y = ConvTranspose<strides = [2], pads = [1, 0], output_padding = [1]>(x, w)",
       {pair, taps},
       {"float[1, 1, 5] {10, 102, 20, 200, 0}"}},
      {R"(y = ConvTranspose<strides = [2], auto_pad = "SAME_UPPER">(x, w))",
       {pair, taps},
       {"float[1, 1, 4] {1, 10, 102, 20}"}},
      {"y = ConvTranspose<strides = [2], output_shape = [4]>(x, w)",
       {pair, taps},
       {"float[1, 1, 4] {10, 102, 20, 200}"}},
      {"y = ConvTranspose<strides = [2], output_shape = [1, 1, 6]>(x, w)",
       {pair, taps},
       {"float[1, 1, 6] {1, 10, 102, 20, 200, 0}"}},
      {"y = Col2Im(x, image, block)",
       {"int64[1, 2, 2] {1, 2, 9007199254740993, 20}", "int64[1] {3}", "int64[1] {2}"},
       {"int64[1, 1, 3] {1, 9007199254740995, 20}"}},
      {"y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i)",
       {pair, "int64[1, 1, 2] {1, 2}"},
       {"float[1, 1, 4] {0, 1, 2, 0}"}},
  });
}

TEST_CASE("pools") {
  check_runs({
      {"y = MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x)", {ramp}, {"float[1, 1, 3] {2, 4, 5}"}},
      // A third window would start in the padding.
      {"y = MaxPool<kernel_shape = [3], strides = [3], pads = [1, 1], ceil_mode = 1>(x)",
       {ramp},
       {"float[1, 1, 2] {2, 5}"}},
      {"y = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)", {digits}, {"float[1, 1, 1] {10}"}},
      // Kernels that are larger than the padded input.
      {"y, i = MaxPool<kernel_shape = [3], strides = [2]>(x)", {digits}, {"float[1, 1, 1] {10}", "int64[1, 1, 1] {1}"}},
      {"y = AveragePool<kernel_shape = [7], strides = [7]>(x)", {ramp}, {"float[1, 1, 1] {3}"}},
      {"y = AveragePool<kernel_shape = [7], strides = [2], pads = [1, 0], count_include_pad = 1>(x)",
       {ramp},
       {"float[1, 1, 1] {2.5}"}},
      {"y = LpPool<kernel_shape = [3], strides = [2]>(x)", {"float[1, 1, 2] {3, -4}"}, {"float[1, 1, 1] {5}"}},
      {"y = MaxPool<kernel_shape = [3]>(x)", {digits}, {"float[1, 1, 0] {}"}},
      {"y = MaxPool<kernel_shape = [5], strides = [2]>(x)", {digits}, {"float[1, 1, 0] {}"}},
      {"y = MaxPool<kernel_shape = [4], strides = [2], ceil_mode = 1>(x)", {digits}, {"float[1, 1, 0] {}"}},
      {"y = MaxPool<kernel_shape = [4], strides = [2], pads = [1, 2]>(x)",
       {"float[1, 1, 0] {}"},
       {"float[1, 1, 0] {}"}},
      {"y = MaxPool<kernel_shape = [2], pads = [1, 0]>(x)", {"int8[1, 1, 2] {-5, -7}"}, {"int8[1, 1, 2] {-5}"}},
      {"y = MaxPool<kernel_shape = [2]>(x)", {"float[1, 1, 4] {1, nan, 3, 2}"}, {"float[1, 1, 3] {nan, nan, 3}"}},
      {"y, i = MaxPool<kernel_shape = [2, 2], storage_order = 1>(x)",
       {"float[1, 2, 2, 2] {0, 5, 1, 5, 0, 0, 7, 0}"},
       {"float[1, 2, 1, 1] {5, 7}", "int64[1, 2, 1, 1] {2, 5}"}},
      {"y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x)",
       {ramp},
       {"float[1, 1, 3] {1.5, 3, 4.5}"}},
      // Declared padding counts, and what the last window covers past it does not.
      {"y = AveragePool<kernel_shape = [4], strides = [4], pads = [1, 0], ceil_mode = 1, count_include_pad = 1>(x)",
       {ramp},
       {"float[1, 1, 2] {1.5, 4.5}"}},
      {"y = LpPool<kernel_shape = [2]>(x)", {"float[1, 1, 3] {3, -4, 0}"}, {"float[1, 1, 2] {5, 4}"}},
      {"y = LpPool<kernel_shape = [2], p = 1.0>(x)", {"float[1, 1, 2] {3, -4}"}, {"float[1, 1, 1] {7}"}, 1},
      {"a = GlobalAveragePool(x) b = GlobalMaxPool(x) c = GlobalLpPool(x)",
       {"float[1, 2, 2] {3, -4, 6, 8}"},
       {"float[1, 2, 1] {-0.5, 7}", "float[1, 2, 1] {3, 8}", "float[1, 2, 1] {5, 10}"}},
  });
}

TEST_CASE("faulty windows are refused with the cause") {
  check_refusals({
      {"y = Conv(x, w)", {"float[1, 4, 2] {0}", "float[1, 3, 1] {0}"}, "channels of the input and of the weight"},
      {"y = Conv(x, w)", {digits, ramp}, "must be at least 5 to hold the kernel, got 2"},
      {"y = MaxPool<kernel_shape = [6], strides = [2]>(x)", {digits}, "must be at least 6 to hold the kernel, got 2"},
      {"y = Conv<group = 0>(x, w)", {ramp, digits}, "group must be at least 1, got 0"},
      {"y = Conv<strides = [0]>(x, w)", {ramp, digits}, "strides must be at least 1, got 0"},
      {"y = Conv<pads = [1]>(x, w)", {ramp, digits}, "pads must have 2 values, got 1"},
      {R"(y = Conv<pads = [1, 1], auto_pad = "VALID">(x, w))", {ramp, digits}, "cannot be combined with auto_pad"},
      {"y = Conv(x, w, b)", {ramp, digits, "float[2] {0}"}, "axis 0 of bias must have size 1, got 2"},
      {"y = ConvTranspose<pads = [4, 4]>(x, w)", {ramp, digits}, "an output size must be at least 0, got -2"},
      {"y = MaxPool<kernel_shape = [2, 2]>(x)", {ramp}, "each of the 1 spatial axes, got 2"},
      {"y = MaxUnpool<kernel_shape = [2]>(x, i)", {digits, "int64[1, 1, 2] {0, 3}"}, "index 3 is out of range"},
      {"y = Col2Im(x, image, block)", {"float[1, 2, 3] {0}", "int64[1] {3}", "int64[1] {2}"}, "got 3 and 2"},
  });
}

}  // namespace
}  // namespace tenon::testing
