// The largest and smallest integers, as sizes and as indices, on every backend. UBSan watches these for overflow.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

std::vector<Config> every_backend() {
  return {config_for(), config_for({"cpu-onednn", "reference"}), config_for({"foo", "reference"})};
}

const char* const three_floats = "float[3] {1, 2, 3}";
const char* const image = "float[1, 1, 2, 2] {1, 2, 3, 4}";
const char* const most = "int64[1] {9223372036854775807}";
const char* const least = "int64[1] {-9223372036854775808}";

TEST_CASE("an index outside its tensor is refused") {
  for (const Config& config : every_backend()) {
    // The third is 1 if it is cut to 32 bits, and the fourth is an offset of 0 once it is counted in bytes.
    for (const std::string number :
         {"9223372036854775807", "-9223372036854775808", "4294967297", "4611686018427387904"}) {
      INFO(config.backends.front(), ", index ", number);
      const std::string list = "int64[1] {" + number + "}";
      const std::string table = "int64[1, 1] {" + number + "}";
      const std::string window = "int64[1, 1, 1] {" + number + "}";
      const char* const index = list.c_str();
      const char* const words = "out of range";
      check_refusals(
          {{"y = Gather(x, i)", {three_floats, index}, words},
           {"y = GatherElements(x, i)", {three_floats, index}, words},
           {"y = GatherND(x, i)", {three_floats, index}, words},
           {"y = ScatterElements(x, i, u)", {three_floats, index, "float[1] {0}"}, words},
           {"y = ScatterND(x, i, u)", {three_floats, index, "float {0}"}, words},
           {"y = TensorScatter(x, u, i)", {"float[1, 2, 1] {0}", "float[1, 1, 1] {1}", index}, words},
           {"y = ReverseSequence(x, i)", {"float[2, 1] {0}", index}, words},
           {"y = MaxUnpool<kernel_shape = [2]>(x, i)", {"float[1, 1, 1] {0}", window.c_str()}, words},
           {"y = NegativeLogLikelihoodLoss(x, i)", {"float[1, 2] {0}", index}, words},
           {"y = SoftmaxCrossEntropyLoss(x, i)", {"float[1, 2] {0}", index}, words},
           {"y = RoiAlign(x, box, i)", {image, "float[1, 4] {0, 0, 1, 1}", index}, words},
           {"y = RotaryEmbedding(x, c, c, i)", {"float[1, 1, 1, 2] {0}", "float[2, 1] {0}", table.c_str()}, words},
           {"y = ReduceSum(x, i)", {three_floats, index}, words},
           {"y = Unsqueeze(x, i)", {three_floats, index}, words}},
          config);
    }
  }
}

TEST_CASE("where an operator clamps an index, the extremes are clamped too") {
  for (const Config& config : every_backend()) {
    INFO(config.backends.front());
    const char* const slice = "y = Slice(x, start, end, axis, step)";
    const char* const zero = "int64[1] {0}";
    const char* const square = "float[2, 2] {1, 2, 3, 4}";
    check_runs({{slice, {three_floats, least, most, zero, "int64[1] {1}"}, {three_floats}},
                {slice, {three_floats, least, most, zero, most}, {"float[1] {1}"}},
                {slice, {three_floats, most, least, zero, least}, {"float[1] {3}"}},
                {slice, {square, least, most, zero, most}, {"float[1, 2] {1, 2}"}},
                {slice, {square, most, least, zero, least}, {"float[1, 2] {3, 4}"}},
                {"y = Trilu(x, k)", {square, "int64 {9223372036854775807}"}, {"float[2, 2] {0}"}},
                {"y = Trilu(x, k)", {square, "int64 {-9223372036854775808}"}, {square}},
                {"y = EyeLike<k = 9223372036854775807>(x)", {square}, {"float[2, 2] {0}"}},
                {"y = OneHot(i, depth, v)", {least, "int64 {2}", "float[2] {0, 1}"}, {"float[1, 2] {0}"}}},
               config);
  }
}

TEST_CASE("a size that would overflow is refused") {
  // Each is refused, be it for overflow, for the largest size or for memory: none wraps round to a small tensor.
  const std::vector<std::pair<const char*, std::vector<const char*>>> rows{
      {"y = ConstantOfShape(shape)", {"int64[2] {4294967296}"}},
      {"y = Expand(x, shape)", {"float {1}", "int64[4] {65536}"}},
      {"y = Reshape(x, shape)", {"float[0] {}", "int64[3] {4294967296, 4294967296, -1}"}},
      {"y = Tile(x, repeats)", {"float[4] {1}", "int64[1] {4611686018427387904}"}},
      {"y = Pad(x, pads)", {three_floats, "int64[2] {9223372036854775807}"}},
      {"y = Pad(x, pads)", {three_floats, "int64[2] {-9223372036854775808}"}},
      {"y = Range(start, end, step)", {"int64 {-9223372036854775808}", "int64 {9223372036854775807}", "int64 {1}"}},
      {"y = Range(start, end, step)", {"float {0}", "float {1e30}", "float {1e-30}"}},
      {"y = Resize(x, , scales)", {image, "float[4] {1, 1, 1e30, 1e30}"}},
      {"y = Resize(x, , , sizes)", {image, "int64[4] {1, 1, 4294967296, 4294967296}"}},
      {"y = OneHot(i, depth, v)", {"int64[4] {0}", "int64 {4611686018427387904}", "float[2] {0, 1}"}},
      {"a, b, c = Split(x, parts)", {three_floats, "int64[3] {9223372036854775807, 9223372036854775807, 5}"}},
      {"y, i = TopK(x, k)", {three_floats, most}},
      {"y = DepthToSpace<blocksize = 4294967296>(x)", {image}},
      {"y = Conv<pads = [9223372036854775807, 0, 9223372036854775807, 0]>(x, w)", {image, image}},
      {"y = Conv<dilations = [9223372036854775807, 1]>(x, w)", {image, image}},
      {"y = ConvTranspose<strides = [9223372036854775807, 4294967296]>(x, w)", {image, image}},
      {"y = MaxPool<kernel_shape = [1, 1], pads = [4294967296, 4294967296, 0, 0]>(x)", {image}},
      {"y = DFT(x, length)", {"float[1, 2, 1] {1}", "int64 {4611686018427387904}"}},
      {"y = HannWindow(size)", {"int64 {9223372036854775807}"}},
  };
  for (const Config& config : every_backend()) {
    INFO(config.backends.front());
    for (const auto& [nodes, inputs] : rows) {
      const std::string_view text = nodes;
      const std::size_t start = text.find("= ") + 2;
      const std::string op(text.substr(start, text.find_first_of("(<") - start));
      check_refusals({{nodes, inputs, op}}, config);
    }
  }
}

}  // namespace
}  // namespace tenon::testing
