// FOO's fusions, its rewrite and its compiled regions, as input sizes change.
#include <cmath>
#include <fstream>
#include <numeric>

#include "core/execute/ahead_of_time.hpp"
#include "tests/backends/foo/foo.hpp"
#include "tests/loader/relay.hpp"

namespace tenon::testing {
namespace {

std::vector<Tensor> images() { return {image({1, 4, 8, 8}), image({2, 4, 7, 11}), image({0, 4, 8, 8})}; }

std::string model_of(const std::string& outputs, const std::string& nodes) {
  return "g (float[n, 4, h, w] x) => (" + outputs + ") <float zero = {0}, float six = {6}, " +
         weight("gain", {1, 4, 1, 1}) + ", " + weight("norm", {4, 1, 1}, 1, 2) + ", " + weight("w1", {6, 4, 3, 3}) +
         ", " + weight("b1", {6}) + ", " + weight("w2", {5, 6, 3, 2}) + ", " + weight("b2", {5}) + "> {" + nodes + "}";
}

const char* const super_chain = R"(
  added = Add(x, gain) gained = Mul(gain, added) divided = Div(gained, norm) clipped = Clip(divided, zero, six)
  [conv1] first = Conv<pads = [1, 0, 1, 1], strides = [2, 2]>(clipped, w1, b1)
  [conv2] second = Conv(first, w2, b2)
  y = Softmax<axis = 1>(second))";

const char* const branching = "a = Relu(x) b = Mul(a, gain) c = Div(a, norm) d = Add(b, c) y = Conv(d, w1)";

void check_plan(const std::string& model, const std::string& steps, const Config& config = foo_config()) {
  const Program program = load(model, config);
  CHECK(steps_of(program, {images()[0]}) == steps);
  check_against_reference(program, model, images(), {1e-4, 1e-4});
}

TEST_CASE("Conv and Relu fuse, unless the value between them is needed") {
  const char* nodes = "c = Conv<pads = [1, 1, 1, 1]>(x, w1, b1) y = Relu(c)";
  check_plan(model_of("float[] y", nodes), "Copy Convert ConvRelu Convert Copy");
  check_plan(model_of("float[] y, float[] c", nodes), "Copy Convert Conv Relu Convert Copy Convert Copy");
}

TEST_CASE("the rewrite's inner value has a shape of its own, from the plugin's rules") {
  const std::string model = model_of("float[] y", super_chain);
  check_plan(model, "Copy Add SuperFOO SuperBAR Softmax Copy");
  const std::vector<Value> inputs{image({2, 4, 7, 11})};
  const StepReport step = describe_plan(load(model, foo_config()), inputs).steps.at(2);
  CHECK(step.outputs[0].type == "float32[2, 2, 4, 36]");
  CHECK(step.nodes.back() == "conv2");
}

TEST_CASE("a replaced node keeps its condition and its name") {
  CHECK_ERROR("node \"conv2\" (Conv)",
              run(load(model_of("float[] y", super_chain), foo_config()), {image({1, 4, 3, 8})}));
}

TEST_CASE("an inner value that is also an output is never lost") {
  const std::string model = model_of("float[] y, float[] divided", super_chain);
  check_against_reference(load(model, foo_config()), model, images(), {1e-4, 1e-4});
}

TEST_CASE("a pass sees only the nodes that placement allows it") {
  Config config = foo_config();
  config.node_placement = {{"conv2", "reference"}};
  check_plan(model_of("float[] y", super_chain),
             "Copy Add Mul Div Clip Convert Conv Convert Copy Conv Copy Softmax Copy", config);
}

TEST_CASE("a region may branch and have several outputs, and is compiled once for each set of sizes") {
  const std::string model = model_of("float[] y, float[] b", branching);
  const Runtime runtime(foo_config({{"regions", "true"}}));
  const Program program = runtime.load_bytes(model_bytes(model));
  CHECK(steps_of(program, {images()[0]}) == "Copy Region Copy Copy");
  check_against_reference(program, model, images(), {1e-4, 1e-4});
  CHECK(counters_of(runtime).compilations == 2);
}

TEST_CASE("sizes that the compiler declines run on the kept body, and the plan says so") {
  const std::string model = model_of("float[] y", branching);
  const Config config = foo_config({{"regions", "true"}, {"on_chip_bytes", "5000"}});
  check_plan(model, "Copy Region Copy", config);
  const std::vector<Value> inputs{images()[1]};
  const StepReport step = describe_plan(load(model, config), inputs).steps.at(1);
  CHECK(step.op == "Relu");
  CHECK(step.reason.starts_with("foo declines these sizes: the region needs"));
}

TEST_CASE("a QDQ convolution reaches the backend with integer weights, scales and zero points") {
  const std::string model = R"(g (float[n, 2, h, w] x) => (float[] y)
      <float xs = {0.0625}, uint8 xz = {120}, int8[2, 2, 1, 2] k = {9, -7, 120, 3, -128, 55, 0, 21}, float[2] ks = {0.03125, 0.015625},
       int8[2] kz = {1, -2}, int32[2] b = {700, -300}, float[2] bs = {0.001953125, 0.0009765625}, float ys = {0.125}, uint8 yz = {3}> {
    q = QuantizeLinear(x, xs, xz)
    image = DequantizeLinear(q, xs, xz)
    weights = DequantizeLinear<axis = 0>(k, ks, kz)
    bias = DequantizeLinear<axis = 0>(b, bs)
    c = Conv<pads = [0, 1, 0, 0]>(image, weights, bias)
    r = Relu(c)
    out = QuantizeLinear(r, ys, yz)
    y = DequantizeLinear(out, ys, yz)
  })";
  const Program program = load(model, foo_config());
  CHECK(steps_of(program, {image({1, 2, 3, 3})}) == "QuantizeLinear Copy Int8Conv Copy DequantizeLinear");
  check_against_reference(program, model, {image({1, 2, 3, 3}), image({2, 2, 1, 6})}, {0, 0});
}

/// A QDQ convolution of uint8 with no zero points, in which the image has the scale `xs` and the result `ys`.
std::string qdq_conv(const std::string& weight, const std::string& constants) {
  return "g (uint8[1, c, 1, w] q) => (uint8[] y) <float ks = {1}, " + constants +
         "> { k = ConstantOfShape<value = uint8[1] {" + weight + R"(}>(shape)
    image = DequantizeLinear(q, xs) weights = DequantizeLinear(k, ks) c = Conv(image, weights) y = QuantizeLinear(c, ys) })";
}

TEST_CASE("a fused QuantizeLinear breaks ties as the node does") {
  // The second scale is twice the first, so each odd pixel makes a tie in float32, though not in a wider type.
  const std::string model =
      qdq_conv("1", "int64[4] shape = {1, 1, 1, 1}, float xs = {0.09415652}, float ys = {0.18831304}");
  std::vector<std::uint8_t> pixels(256);
  std::iota(pixels.begin(), pixels.end(), 0);
  const Tensor q = Tensor::from({1, 1, 1, 256}, pixels);
  const Program program = load(model, foo_config());
  CHECK(steps_of(program, {q}) == "Copy Int8Conv Copy");
  check_against_reference(program, model, {q}, {0, 0});
}

TEST_CASE("a QDQ convolution whose sum could pass int32 is computed in floats") {
  const std::string model = qdq_conv("255", "int64[4] shape = {1, 40000, 1, 1}, float xs = {1}, float ys = {2e7}");
  const Tensor q = Tensor::from({1, 40000, 1, 1}, std::vector<std::uint8_t>(40000, 255));
  CHECK(difference(run(load(model, foo_config()), {q})[0], tensor("uint8[1, 1, 1, 1] {130}")) == "");
}

TEST_CASE("fusions and the rewrite pass NaN and infinities as the nodes do") {
  const Tensor x = image({1, 4, 8, 8});
  x.values<float>()[0] = NAN;
  x.values<float>()[100] = INFINITY;
  x.values<float>()[255] = -INFINITY;
  for (const char* nodes :
       {super_chain, "c = Conv(x, w1, b1) y = Relu(c)",
        "m = Mul(x, gain) d = Div(m, m) r = Clip(d, zero, six) c = Conv(r, w1) y = Conv(c, w2)",
        "m = Mul(x, gain) d = Div(norm, m) r = Clip(d, zero, six) c = Conv(r, w1) y = Conv(c, w2)"}) {
    const std::string model = model_of("float[] y", nodes);
    check_against_reference(load(model, foo_config()), model, {x}, {1e-4, 1e-4});
  }
}

TEST_CASE("float32 nodes are computed in float16 only where the config permits") {
  const char* model = "g (float[1] x) => (float[] y) <float one = {1}> { y = Add(x, one) }";
  const Tensor x = tensor("float[1] {2048}");
  CHECK(difference(run(load(model, foo_config()), {x})[0], tensor("float[1] {2049}")) == "");
  CHECK(difference(run(load(model, foo_config({{"precision", "float16"}})), {x})[0], tensor("float[1] {2048}")) == "");
  CHECK_ERROR("precision must be float32 or float16, got half", Runtime(foo_config({{"precision", "half"}})));
}

/// A cache that was filled for one set of sizes, on a machine with no device.
struct FilledCache {
  FilledCache() {
    const std::vector<Value> inputs{images()[0]};
    CHECK(compile_ahead(compiling_runtime(config({{"attached", "false"}})).load_bytes(model_bytes(model)), inputs)
              .blobs == 1);
    entry = std::filesystem::directory_iterator(folder)->path();
  }

  Config config(std::map<std::string, std::string> settings) const {
    settings.emplace("regions", "true");
    Config result = foo_config(std::move(settings));
    result.compile_cache = folder;
    result.log_level = LogLevel::off;
    return result;
  }

  /// Runs the model rightly, and returns how often that took the compiler.
  std::uint64_t compilations(std::map<std::string, std::string> settings = {}, const std::string& other = {}) const {
    const Runtime runtime(config(std::move(settings)));
    const std::string& text = other.empty() ? model : other;
    check_against_reference(runtime.load_bytes(model_bytes(text)), text, {images()[0]}, {1e-4, 1e-4});
    return counters_of(runtime).compilations;
  }

  void overwrite(std::streamoff position, char byte) const {
    std::fstream(entry, std::ios::in | std::ios::out | std::ios::binary).seekp(position).put(byte);
  }

  std::string model = model_of("float[] y", branching);
  std::filesystem::path folder = new_folder() / "cache";
  std::filesystem::path entry;
};

TEST_CASE_FIXTURE(FilledCache, "a cache serves a runtime that has no compiler") {
  CHECK(compilations() == 0);
  const Program program = load(model, config({{"compiler", "false"}}));
  CHECK(steps_of(program, {images()[0]}) == "Copy Region Copy");
  CHECK(steps_of(program, {images()[1]}).starts_with("Copy Relu"));
}

TEST_CASE_FIXTURE(FilledCache, "an entry serves only the nodes and weights that it was made for") {
  CHECK(compilations(
            {},
            model_of("float[] y",
                     "a = Relu(x) b = Mul(a, gain) c = Div(a, norm) d = Add(b, a) y = Conv(d, w1) unused = Neg(c)")) ==
        1);
  CHECK(compilations({}, std::string(model).replace(model.find("gain = {") + 8, 1, "1")) == 1);
}

TEST_CASE_FIXTURE(FilledCache, "the plugin judges whether a blob fits") {
  CHECK_ERROR("it is for chip 1, and this is chip 2", compilations({{"chip", "2"}, {"compiler", "false"}}));
  CHECK(compilations({{"chip", "2"}}) == 1);
  CHECK(compilations({{"chip", "2"}}) == 0);
}

TEST_CASE_FIXTURE(FilledCache, "a damaged entry is rebuilt or refused, and never run") {
  const std::vector<std::pair<const char*, std::function<void()>>> damages{
      {"it does not start as an entry does", [&] { overwrite(0, 'X'); }},
      {"its format version is 9, and this build reads 1", [&] { overwrite(8, 9); }},
      {"its checksum does not match", [&] { overwrite(90, 'X'); }},
      {"but holds 44", [&] { std::filesystem::resize_file(entry, 100); }},
  };
  for (const auto& damage : damages) {
    damage.second();
    CHECK_ERROR(damage.first, compilations({{"compiler", "false"}}));
    CHECK(compilations() == 1);
    CHECK(compilations() == 0);
  }
}

TEST_CASE_FIXTURE(FilledCache, "a cache that cannot be written stops compiling ahead, but not a run") {
  folder = entry / "below a file";
  CHECK(compilations() == 1);
  const std::vector<Value> inputs{images()[0]};
  CHECK_ERROR("cannot be written", compile_ahead(compiling_runtime(config({})).load_bytes(model_bytes(model)), inputs));
}

}  // namespace
}  // namespace tenon::testing
