// Networks of convolutions at a precision of bfloat16, and those that are written in that type.
#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

bool has_bfloat16_instructions() {
  const Comparison row{"y = Conv(x, w)", {"float[1, 16, 4]", "const float[16, 16, 1]"}};
  return planned_kernels(row, cpu_config("highway", "bfloat16")) == "highway, bfloat16";
}

/// Its factors lose nothing in bfloat16, so its results must be as good as those of float32.
Comparison of_short_numbers(const std::string& op, const std::string& input, const std::string& weights) {
  return {"x = Cast <to = 1> (a) w = Cast <to = 1> (b) y = " + op + " (x, w)",
          {"bfloat16[" + input + "]", "const bfloat16[" + weights + "]"},
          std::nullopt,
          1e-5};
}

const std::string wide_image = "float[2, 24, 9, 13]";
const std::string square_weights = "const float[24, 24, 1, 1]";

TEST_CASE("convolutions in bfloat16 sum in float32") {
  check_against_reference(
      {
          of_short_numbers("Conv", "2, 18, 5, 9", "70, 18, 1, 1"),
          of_short_numbers("Conv", "1, 19, 5, 9", "20, 19, 1, 1"),
          of_short_numbers("Conv <pads = [1, 1, 1, 1]>", "1, 16, 7, 7", "33, 16, 3, 3"),
          of_short_numbers("Conv <group = 2, strides = [2, 1]>", "1, 36, 7, 6", "34, 18, 3, 2"),
          of_short_numbers("Conv <strides = [2, 2], pads = [3, 3, 3, 3]>", "2, 3, 17, 19", "20, 3, 7, 7"),
          of_short_numbers("Conv", "1, 1, 90", "17, 1, 41"),
          of_short_numbers("Conv", "1, 3, 4, 5", "17, 3, 1, 1"),
          of_short_numbers("Conv <pads = [1, 1, 1, 1, 1, 1]>", "1, 5, 3, 4, 5", "18, 5, 3, 3, 3"),
          of_short_numbers("ConvTranspose <strides = [2, 2]>", "1, 10, 4, 5", "10, 7, 3, 3"),
          of_short_numbers("ConvTranspose <strides = [4], pads = [2, 2]>", "1, 10, 40", "10, 5, 8"),
      },
      cpu_config("", "bfloat16"));
}

TEST_CASE("values stay bfloat16 through residuals, pools and separable blocks") {
  const std::string depthwise = "const float[24, 1, 3, 3]";
  const std::string bound = "const float {1.5}";
  const std::string spread = "Conv <group = 24, pads = [1, 1, 1, 1]>";
  struct Row {
    Comparison comparison;
    std::string layouts;
  };
  const std::string narrow = "bfloat16 channels-last; ";
  for (Row row : std::vector<Row>{
           {{"a = Conv(x, u) b = Conv(a, v) s = Add(b, a) r = Relu(s) y = Conv(r, u)",
             {wide_image, square_weights, square_weights}},
            narrow + narrow + "channels-last"},
           {{"a = Conv(x, u) m = MaxPool <kernel_shape = [2, 2]> (a) p = AveragePool <kernel_shape = [3, 2]> (m) "
             "y = Conv(p, u)",
             {wide_image, square_weights}},
            narrow + narrow + narrow + "channels-last"},
           {{"a = Conv(x, u) e = Conv(a, u) d = " + spread +
                 " (e, v) low = Neg(high) c = Clip(d, low, high) p = Conv(c, u) s = Add(p, a) y = Conv(s, u)",
             {wide_image, square_weights, depthwise, bound}},
            narrow + narrow + "channels-last"},
           {{"a = Conv(x, u) d = " + spread + " (a, v) h = HardSwish(d) p = Conv(h, u) y = Add(p, a)",
             {wide_image, square_weights, depthwise}},
            narrow + "channels-last"},
           // One reader that wants float32 keeps a value in it for all.
           {{"a = Conv(x, u) y = Conv(a, u) z = GlobalAveragePool(a)", {wide_image, square_weights}},
            "channels-last; channels-last; "},
       }) {
    row.comparison.tolerance = 2e-2;
    check_against_reference({row.comparison}, cpu_config("", "bfloat16"));
    if (has_bfloat16_instructions()) {
      CHECK(planned_layouts(row.comparison, cpu_config("highway", "bfloat16")) == row.layouts);
    }
  }
}

TEST_CASE("depthwise convolutions read and write bfloat16 at any width of channels") {
  std::vector<Comparison> cases;
  for (const auto& [attributes, kernel] : {std::pair{"pads = [1, 1, 1, 1]", "3, 3"},
                                           {"pads = [1, 1, 1, 1], strides = [2, 2]", "3, 3"},
                                           {"pads = [2, 4, 2, 4], dilations = [1, 2]", "5, 5"},
                                           {"pads = [0, 1, 0, 1]", "1, 2"}}) {
    const std::string block = "e = Conv(x, u) d = Conv <group = 52, " + std::string(attributes) + "> (e, v, b) ";
    std::vector<std::string> operands{"float[1, 16, 3, 31]", "const float[52, 16, 1, 1]",
                                      "const float[52, 1, " + std::string(kernel) + "]", "const float[52]"};
    cases.push_back({block + "y = Sigmoid(d)", operands, std::nullopt, 3e-2});
    operands.emplace_back("const float[16, 52, 1, 1]");
    cases.push_back({block + "r = Relu(d) y = Conv(r, w)", operands, std::nullopt, 2e-2});
  }
  check_against_reference(cases, cpu_config("", "bfloat16"));
}

TEST_CASE("a float16 model may multiply in bfloat16") {
  check_against_reference({{"a = Conv(x, u) b = Conv(a, u) y = Add(b, a)",
                            {"float16[1, 24, 5, 6]", "const float16[24, 24, 1, 1]"},
                            {{"Conv", "Conv+Add"}},
                            2e-2}},
                          cpu_config("", "bfloat16"));
}

TEST_CASE("a convolution that decides an index keeps its precision") {
  // Both channels round to the same weights in bfloat16.
  const Comparison row{"c = Conv(x, w) y = ArgMax <axis = 1> (c)",
                       {"positive float[1, 2, 9]", "const float[2, 2, 1] {1, 1, 1.0001, 1.0001}"},
                       std::nullopt,
                       0};
  check_against_reference({row}, cpu_config("", "bfloat16"));
  if (has_bfloat16_instructions()) {
    CHECK(planned_kernels(row, cpu_config("highway", "bfloat16")) == "highway, float32 (decides a shape or an index)");
  }
}

TEST_CASE("a bfloat16 model stays on the backend") {
  const std::string image = "bfloat16[2, 18, 6, 7]";
  const std::string channels = "const positive bfloat16[18]";
  check_against_reference({
      {"c = Conv(x, w, b) r = Relu(c) p = MaxPool <kernel_shape = [2, 2]> (r) d = Conv(p, w) y = GlobalAveragePool(d)",
       {image, "const bfloat16[18, 18, 2, 2]", channels},
       {{"Conv+Relu", "MaxPool", "Conv", "GlobalAveragePool"}},
       2e-2},
      {"c = ConvTranspose(x, w) y = Add(c, x)", {image, "bfloat16[18, 18, 1, 1]"}, {{"ConvTranspose+Add"}}, 1e-2},
      {"y = InstanceNormalization(x, scale, scale)", {image, channels}, std::nullopt, 1e-2},
      {"y = Resize <mode = \"linear\"> (x, , scales)", {image, "const float[4] {1, 1, 2, 2}"}, std::nullopt, 1e-2},
      // Each node rounds its own result.
      {"s = Add(x, z) m = Mul(s, x) t = Transpose(m) c = Concat <axis = 1> (t, t) y = Cast <to = 1> (c)",
       {image, image},
       std::nullopt,
       0},
      {"y = Cast <to = 16> (x)", {"float[40] {1.00390625}"}, std::nullopt, 0},
      // By way of float32, this would be a tie and round down.
      {"y = Cast <to = 16> (x)", {"int32[1] {33685505}"}, {{"reference:Cast"}}, 0},
  });
}

}  // namespace
}  // namespace tenon::testing
