// Pools, normalisations by channel and Resize, in both layouts.
#include <algorithm>

#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

/// Each case as it is, and again with its input `x` arriving channels-last from a pool that changes nothing.
void check_both_layouts(const std::vector<Comparison>& cases) {
  check_against_reference(cases);
  for (Comparison row : cases) {
    const std::string sizes = row.operands.front().substr(0, row.operands.front().find(']'));
    std::string kernel = "1";
    for (auto axes = std::ranges::count(sizes, ','); axes > 2; --axes) {
      kernel += ", 1";
    }
    row.nodes = "x = MaxPool <kernel_shape = [" + kernel + "]> (given) " + row.nodes;
    if (row.steps) {
      row.steps->insert(row.steps->begin(), "MaxPool");
    }
    check_against_reference({row});
  }
}

TEST_CASE("pools match the reference") {
  std::vector<Comparison> cases;
  for (const std::string op : {"MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, "}) {
    const auto add = [&](const std::string& attributes, const std::string& sizes) {
      cases.push_back({"y = " + op + attributes + "> (x)", {"float[" + sizes + "]"}});
    };
    add("kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]", "2, 75, 20, 21");
    add("kernel_shape = [3, 2], strides = [2, 3], pads = [0, 1, 2, 0], ceil_mode = 1", "1, 5, 8, 9");
    add("kernel_shape = [7], strides = [3], pads = [3, 3], ceil_mode = 1", "1, 1, 9");
    add("kernel_shape = [2, 3], dilations = [2, 2], pads = [1, 2, 1, 1]", "1, 16, 6, 7");
    add("kernel_shape = [3, 3, 3], strides = [3, 3, 3], pads = [1, 1, 1, 1, 1, 1], ceil_mode = 1", "2, 9, 3, 6, 5");
  }
  check_against_reference(cases);
}

TEST_CASE("a maximum keeps NaN and infinities") {
  const std::string values = "float[1, 2, 6] {1, nan, 3, 4, -inf, -inf, -inf, -inf, -inf, -inf, -inf, -inf}";
  check_both_layouts({{"y = MaxPool <kernel_shape = [2]> (x)", {values}}, {"y = GlobalMaxPool(x)", {values}}});
}

TEST_CASE("global pools match the reference") {
  std::vector<Comparison> cases;
  for (const std::string op : {"GlobalAveragePool", "GlobalMaxPool"}) {
    for (const std::string sizes : {"2, 300, 7, 7", "1, 3, 70, 71", "2, 5, 1, 1", "1, 1, 9", "1, 9, 2, 3, 4"}) {
      cases.push_back({"y = " + op + "(x)", {"positive float[" + sizes + "]"}});
    }
  }
  check_both_layouts(cases);
}

TEST_CASE("normalisations match the reference") {
  const std::string channels = "const float[18]";
  std::vector<Comparison> cases;
  for (const std::string input : {"float[2, 18, 5, 7]", "positive float[1, 18, 67, 65]", "float[3, 18, 3]"}) {
    cases.push_back({"n = BatchNormalization(x, scale, bias, mean, variance) y = Relu(n)",
                     {input, channels, channels, "float[18]", "positive float[18]"},
                     {{"BatchNormalization+Relu"}}});
    cases.push_back({"y = InstanceNormalization(x, scale, bias)", {input, channels, channels}});
    cases.push_back({"n = GroupNormalization <num_groups = 3> (x, scale, bias) g = Sigmoid(n) y = Mul(n, g)",
                     {input, channels, channels},
                     {{"GroupNormalization+Sigmoid+Mul"}}});
    cases.push_back({"y = LRN <size = 5, alpha = 0.5> (x)", {input}});
    cases.push_back({"y = LRN <size = 4, alpha = 0.5> (x)", {input}});
    cases.push_back({"y = LRN <size = 3, alpha = 2.0, beta = 0.6, bias = 2.0> (x)", {input}});
  }
  check_both_layouts(cases);
  check_against_reference({{"y = BatchNormalization(x, scale, bias, mean, variance)",
                            {"float[4, 18]", channels, channels, channels, "positive float[18]"}}});
}

TEST_CASE("a spelled-out group normalisation is one step") {
  const std::string nodes =
      "s = Reshape(x, split) n = InstanceNormalization(s, gain, bias) j = Reshape(n, back) m = Mul(j, a) y = Add(m, b)";
  const std::string groups = "const float[3]";
  const std::string channels = "const float[12, 1, 1]";
  check_both_layouts({
      {nodes,
       {"float[2, 12, 5, 7]", "const int64[3] {0, 3, -1}", groups, groups, "const int64[4] {2, 12, 5, 7}", channels,
        channels},
       {{"InstanceNormalization+Reshape+Reshape+Mul+Add"}}},
      // These groups are not whole channels, and the next ones span images.
      {nodes,
       {"float[2, 12, 5, 7]", "const int64[3] {0, 5, -1}", "const float[5]", "const float[5]",
        "const int64[4] {2, 12, 5, 7}", channels, channels}},
      {nodes,
       {"float[2, 12, 5, 7]", "const int64[3] {1, 3, -1}", groups, groups, "const int64[4] {2, 12, 5, 7}", channels,
        channels}},
      {"n = BatchNormalization(x, gain, bias, mean, variance) m = Mul(n, a) y = Relu(m)",
       {"float[2, 3, 4]", groups, groups, groups, "const positive float[3]", "const float[3, 1]"},
       {{"BatchNormalization+Mul+Relu"}}},
  });
}

TEST_CASE("a normalisation loses nothing to a large mean") {
  check_both_layouts({{"far = Add(x, offset) y = InstanceNormalization(far, scale, bias)",
                       {"float[1, 4, 30, 30]", "const float {1000}", "const float[4]", "const float[4]"},
                       std::nullopt,
                       5e-4}});
}

TEST_CASE("Resize matches the reference") {
  std::vector<Comparison> cases;
  for (const std::string transform : {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}) {
    for (const std::string mode : {"mode = \"nearest\"", "nearest_mode = \"floor\"", "nearest_mode = \"ceil\"",
                                   "nearest_mode = \"round_prefer_ceil\"", "mode = \"linear\"", "mode = \"cubic\""}) {
      cases.push_back(
          {"y = Resize <" + mode + ", coordinate_transformation_mode = \"" + transform + "\"> (x, , , sizes)",
           {"float[2, 35, 4, 9]", "const int64[4] {2, 35, 10, 6}"}});
    }
  }
  cases.push_back(
      {"y = Resize <mode = \"linear\"> (x, , scales)", {"float[1, 3, 3, 4, 5]", "const float[5] {1, 1, 2, 1, 0.7}"}});
  cases.push_back({"y = Resize <axes = [2]> (x, , scales)", {"float[1, 8, 7]", "const float[1] {2.5}"}});
  check_both_layouts(cases);
}

TEST_CASE("what these kernels cannot do exactly is left to the reference") {
  check_against_reference({
      {"y = Resize(x, , scales)", {"float[1, 2, 3]", "const float[3] {1, 2, 2}"}, {{"reference:Resize"}}},
      {"y = Resize <mode = \"linear\", antialias = 1> (x, , scales)",
       {"float[1, 2, 8]", "const float[3] {1, 1, 0.5}"},
       {{"reference:Resize"}}},
  });
}

}  // namespace
}  // namespace tenon::testing
