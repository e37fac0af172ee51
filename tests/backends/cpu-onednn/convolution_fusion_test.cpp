// What is fused into a convolution, what must not be, and that the results stay the same.
#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

const std::string small_image = "float[2, 10, 5, 6]";
const std::string pointwise = "const float[10, 10, 1, 1]";
const std::string per_channel = "const float[10]";
const std::string variance = "const positive float[10]";

TEST_CASE("scalings and shifts by channel fold into the weights") {
  const std::string norm = "c = Conv(x, w, b) y = BatchNormalization(c, scale, shift, mean, variance)";
  check_against_reference({
      {norm,
       {small_image, pointwise, per_channel, per_channel, per_channel, per_channel, variance},
       {{"Conv+BatchNormalization"}}},
      {norm,
       {small_image, "float[10, 10, 1, 1]", "float[10]", per_channel, per_channel, per_channel, variance},
       {{"Conv+BatchNormalization"}}},
      {norm,
       {small_image, pointwise, per_channel, "float[10]", per_channel, per_channel, variance},
       {{"Conv", "BatchNormalization"}}},
      {"c = ConvTranspose <group = 2> (x, w) m = Mul(a, c) s = Sub(m, b) d = Div(s, e) y = Add(d, f)",
       {small_image, "const float[10, 5, 2, 2]", "const float[10, 1, 1]", "const float[1, 10, 1, 1]", "const float {4}",
        "const float[10, 1, 1]"},
       {{"ConvTranspose+Mul+Sub+Div+Add"}}},
      // Ten numbers along the width are not one per channel.
      {"c = Conv(x, w) y = Mul(c, a)", {"float[1, 10, 2, 10]", pointwise, per_channel}, {{"Conv", "Mul"}}},
      {"c = Conv(x, w) y = Sub(a, c)", {small_image, pointwise, "const float[10, 1, 1]"}, {{"Conv", "Sub"}}},
      {"c = Conv(x, w) y = Mul(c, a)", {small_image, pointwise, "const float {inf}"}, {{"Conv+Mul"}}},
  });
}

TEST_CASE("every method applies sums and activations") {
  struct Method {
    std::string conv;
    std::string op;
    std::string weights;
  };
  std::vector<Comparison> cases;
  for (const Method& method : std::vector<Method>{
           {"Conv", "Conv", "35, 35, 1, 1"},
           {"Conv <pads = [3, 3, 3, 3]>", "Conv", "35, 35, 7, 7"},
           {"Conv <pads = [1, 1, 1, 1]>", "Conv", "35, 35, 3, 3"},
           {"Conv <pads = [1, 1, 1, 1], group = 35>", "Conv", "35, 1, 3, 3"},
           {"ConvTranspose <pads = [1, 1, 1, 1], group = 5>", "ConvTranspose", "35, 7, 3, 3"},
       }) {
    const auto add = [&](const std::string& nodes, const std::string& name, std::vector<std::string> operands) {
      operands.insert(operands.begin(),
                      {"float[1, 35, 13, 15]", "const float[" + method.weights + "]", "const float[35]"});
      cases.push_back({"c = " + method.conv + " (x, w, b) " + nodes, operands, {{method.op + name}}, 3e-5});
    };
    add("s = Add(r, c) y = Relu(s)", "+Add+Relu", {"float[1, 35, 13, 15]"});
    add("a = Clip(c, low, high) y = Add(a, x)", "+Clip+Add", {"const float {-1}", "const float {6}"});
    add("g = Sigmoid(c) y = Mul(c, g)", "+Sigmoid+Mul", {});
    add("s = Add(c, x) y = LeakyRelu(s)", "+Add+LeakyRelu", {});
  }
  check_against_reference(cases);
}

TEST_CASE("Relu and Clip keep NaN") {
  check_against_reference({
      {"c = Conv(x, w) y = Relu(c)", {"float[1, 1, 4] {nan, 1, -1, inf}", "const float[17, 1, 1]"}, {{"Conv+Relu"}}},
      {"c = Conv(x, w) y = Clip(c, low, high)",
       {"float[1, 1, 3] {nan, 1, -9}", "const float[17, 1, 1]", "const float {2}", "const float {1}"},
       {{"Conv+Clip"}}},
  });
}

TEST_CASE("a value that is read elsewhere is not fused away or overwritten") {
  check_against_reference({
      {"c = Conv(x, w) y = Relu(c) z = Transpose(c)", {small_image, pointwise}},
      {"c = Conv(x, w) y = Add(c, c)", {small_image, pointwise}, {{"Conv", "Add"}}},
      {"c = Conv(x, w) y = Add(c, s)", {small_image, pointwise, "float[2, 10, 1, 1]"}, {{"Conv", "Add"}}},
      {"a = Conv(x, w) c = Conv <pads = [1, 1, 1, 1]> (a, u) y = Add(c, a)",
       {small_image, pointwise, "const float[10, 10, 3, 3]"},
       {{"Conv", "Conv+Add"}}},
      {"a = Conv(x, w) c = Conv(x, u) s = Add(c, a) y = Mul(s, a)",
       {small_image, pointwise, pointwise},
       {{"Conv", "Conv+Add", "Mul"}}},
      {"a = Conv(x, w) c = Conv(x, u) s = Add(a, c) y = Relu(s)",
       {small_image, pointwise, pointwise},
       {{"Conv", "Conv+Add+Relu"}}},
  });
}

TEST_CASE("a separable block is one step, whether its threads take rows or channels") {
  std::vector<Comparison> cases;
  for (const std::string size : {"1, 12, 5, 6", "1, 12, 33, 50", "3, 12, 13, 9"}) {
    const std::string input = "float[" + size + "]";
    const std::string expansion = "const float[108, 12, 1, 1]";
    const std::string depthwise = "const float[108, 1, 3, 3]";
    const std::string projection = "const float[12, 108, 1, 1]";
    cases.push_back(
        {"e = Conv(x, u, b) r = Relu(e) d = Conv <group = 108, pads = [1, 1, 1, 1]> (r, v, c) "
         "h = HardSwish(d) p = Conv(h, w) y = Add(p, x)",
         {input, expansion, "const float[108]", depthwise, "const float[108]", projection},
         {{"Conv+Relu+Conv+HardSwish+Conv+Add"}}});
    cases.push_back(
        {"e = Conv(x, u) d = Conv <group = 108, strides = [2, 2], pads = [0, 0, 1, 1]> (e, v) y = Conv(d, w)",
         {input, expansion, depthwise, projection},
         {{"Conv+Conv+Conv"}}});
    cases.push_back({"e = Conv(x, u) y = Conv <group = 108, dilations = [2, 1], pads = [6, 1, 9, 1]> (e, v)",
                     {input, expansion, depthwise},
                     {{"Conv+Conv"}}});
    cases.push_back({"d = Conv <group = 12> (x, v) y = Conv(d, w)",
                     {input, "const float[12, 1, 5, 5]", expansion},
                     {{"Conv+Conv"}}});
  }
  cases.push_back(
      {"e = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, u) "
       "d = Conv <group = 20, pads = [1, 1, 1, 1]> (e, v) y = Add(d, s)",
       {"float[2, 3, 30, 28]", "const float[20, 3, 3, 3]", "const float[20, 1, 3, 3]", "float[2, 20, 15, 14]"},
       {{"Conv+Conv+Add"}}});
  check_against_reference(cases);
}

}  // namespace
}  // namespace tenon::testing
