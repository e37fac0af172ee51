// Runs the plugins of release 1.0 on today's host: as built then, as built today, and as built for a later version.
#include <dlfcn.h>

#include "core/execute/handles.hpp"
#include "tenon/tenon.hpp"
#include "tests/support/build_tree.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

static_assert(default_opset == 27, "calls and builders that name no version must go on getting opset 27");

constexpr std::array variants{"released", "current", "later"};

std::string file_of(const std::string& plugin, const std::string& variant) {
  return build_tree() / "tests/compatibility" / ("lib" + plugin + "_" + variant + ".so");
}

Config with_operators(const std::string& variant) {
  Config config = config_for();
  config.plugins = {file_of("operators", variant)};
  return config;
}

Config with_backend(const std::string& plugin, const std::string& variant) {
  return config_for({file_of(plugin, variant), "reference"});
}

std::string gradient_difference(const std::string& model, const Config& config, const Values& inputs,
                                const char* expected) {
  return difference(differentiate(load(model, config)).run(inputs).at("x.grad"), tensor(expected));
}

void check_sparse_call(const Config& config, const char* op, const char* expected) {
  const Runtime runtime(config);
  const Array dense(tensor("float[2, 2] {0, -2, 0, 3}"), Device(runtime));
  const Array result = call(op, {to_storage(dense, StorageKind::csr)});
  CHECK(result.storage() == StorageKind::csr);
  CHECK(difference(result.read(), tensor(expected)) == "");
}

TEST_CASE("the plugins that stand for later ones state a newer version and have longer tables") {
  void* const library = dlopen(file_of("device", "later").c_str(), RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library != nullptr);
  tenon_handshake handshake{TENON_ABI_MAJOR, TENON_ABI_MINOR};
  ErrorSink error;
  error.check(
      reinterpret_cast<decltype(&tenon_plugin_entry)>(dlsym(library, "tenon_plugin_entry"))(&handshake, &error));
  CHECK(handshake.plugin_minor > TENON_ABI_MINOR);
  CHECK(handshake.plugin->size > sizeof(tenon_plugin));
}

TEST_CASE("operators in C") {
  for (const std::string variant : variants) {
    CAPTURE(variant);
    const Config config = with_operators(variant);
    check_runs(
        {
            {"y = c.Repeat(x)", {"float[2] {1, 2}"}, {"float[4] {1, 2, 1, 2}"}},
            {"y = c.Repeat <times = 3> (x)", {"float[1] {5}"}, {"float[3] {5}"}},
            {"y = c.Scale(x)", {"float[2] {1, 2}"}, {"float[2] {3, 6}"}},
            {"y = c.Scale <factor = double {2}> (x)", {"double[2] {1, 2}"}, {"double[2] {2, 4}"}},
            {"g (float[n] x) => (y) <float floor = {1}> { y = c.Above(x, floor) }",
             {"float[4] {3, 1, 0, 2}"},
             {"float[2] {3, 2}"}},
            {"y = c.Length(x)", {"int8[2, 3] {0}"}, {"int64 {6}"}},
            {"y = c.Describe(x)", {"bool[5] {1}"}, {R"(string {"5 elements"})"}},
        },
        config);
    check_refusals(
        {
            {"y = c.Repeat <times = 0> (x)", {"float[1] {5}"}, "times must be positive"},
            {"y = c.Repeat(x)", {"float[5] {5}"}, "the length must be at most 4, got 5"},
            {"g (float[n] x, float floor) => (y) { y = c.Above(x, floor) }",
             {"float[1] {3}", "float {1}"},
             "the floor must be a constant"},
        },
        config);

    const char* const repeat = "g (float[n] x) => (float[] y) { y = c.Repeat(x) }";
    CHECK(load(repeat, config).outputs().at(0).shape->at(0).expression == "2*n");
    CHECK(gradient_difference(repeat, config,
                              {{"x", tensor("float[2] {0}")}, {"y.seed", tensor("float[4] {1, 2, 10, 20}")}},
                              "float[2] {11, 22}") == "");
    check_sparse_call(config, "c.Scale", "float[2, 2] {0, -6, 0, 9}");

    Context context =
        load("g (float x) => (count, key) { count = c.Count(x)  key = c.Draw(x) }", config).make_context();
    const Values inputs{{"x", tensor("float {0}")}};
    const Values first = context.run(inputs);
    const Values second = context.run(inputs);
    CHECK(difference(second.at("count"), tensor("int64 {2}")) == "");
    CHECK(difference(second.at("key"), first.at("key")) != "");
    context.reset();
    CHECK(difference(context.run(inputs).at("key"), first.at("key")) == "");
  }
}

TEST_CASE("a device backend in C") {
  for (const std::string variant : variants) {
    CAPTURE(variant);
    Config config = with_backend("device", variant);
    const Runtime runtime(config);
    const Program program = runtime.load_bytes(model_bytes("g (float[n] x) => (y) { a = Abs(x)  y = Neg(a) }"));
    const Tensor x = tensor("float[3] {1, -2, 3}");
    CHECK(steps_of(program, {x}) == "Copy Convert NegRelu Relu Add Neg Convert Copy");
    Context context = program.make_context();
    for (int turn = 0; turn < 4; ++turn) {
      CHECK(difference(context.run({{"x", x}}).at("y"), tensor("float[3] {-1, -2, -3}")) == "");
    }
    const Backend& backend = RuntimeAccess::platform(runtime).plugins.backends().front();
    CHECK(*static_cast<const std::int64_t*>(backend.extension("device.replays", 1)) > 0);

    const Array moved = relu(Array(x, Device(runtime, "device:0"))).to(Device(runtime, "device:1"));
    CHECK(difference((-moved).read(), tensor("float[3] {-1, 0, -3}")) == "");

    config.backend_settings["device"]["attached"] = "false";
    CHECK_ERROR("no device is attached", Runtime{config});
  }
}

/// One node for each of the backend's operators, most of them with defaults and resolved facts.
const char* const compiled_model = R"(<ir_version: 10, opset_import: ["" : 21]>
g (float[1, 1, 4, 4] x) => (y) <
  float[2, 1, 2, 2] filter = {1, 2, 3, 4, 5, 6, 7, 8}, float[4] scales = {1, 1, 2, 2}, int64[2] indices = {1, 0},
  int64[8] pads = {0, 0, 0, 1, 0, 0, 1, 0}, int64[1] one = {1}, int64[1] three = {3}, int64[2] ends = {0, -1}
> {
  a = Conv <auto_pad = "SAME_UPPER"> (x, filter)
  b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
  c = Resize(b, , scales)
  d = Pad(c, pads)
  e = AveragePool <kernel_shape = [3, 3]> (d)
  f = Slice(e, one, three, three)
  h = Concat <axis = -1> (f, e)
  i = Gather <axis = 1> (h, indices)
  j = ReduceMean <keepdims = 0> (i, ends)
  k = Gemm <transB = 1> (j, j)
  l = LeakyRelu(k)
  m = Transpose(l)
  n = Add(l, m)
  y = Softmax(n)
})";
constexpr std::size_t compiled_nodes = 14;

/// How many entries a run of the model compiled, and how many it found.
std::pair<std::size_t, std::size_t> run_with_cache(const std::string& variant, const std::filesystem::path& cache,
                                                   bool has_compiler) {
  Config config = config_for({file_of("compiler", variant)});
  config.compile_cache = cache;
  config.backend_settings["compiler"]["compiler"] = has_compiler ? "true" : "false";
  const Runtime runtime(config);
  const Values outputs = runtime.load_bytes(model_bytes(compiled_model)).run({{"x", tensor("float[1, 1, 4, 4] {0}")}});
  CHECK(difference(outputs.at("y"), tensor("float[2, 2] {4}")) == "");
  const CompileCache& counts = RuntimeAccess::platform(runtime).compile_cache;
  return {counts.compiled_count(), counts.found_count()};
}

TEST_CASE("a backend in C that compiles, and the cache that release 1.0 wrote for it") {
  for (const std::string variant : variants) {
    CAPTURE(variant);
    const ScratchFolder fresh;
    CHECK(run_with_cache(variant, fresh.path(), true).first == compiled_nodes);
    CHECK(run_with_cache(variant, fresh.path(), false).second == compiled_nodes);
    CHECK(run_with_cache(variant, RELEASED_FOLDER "/cache", false).second == compiled_nodes);
  }
}

TEST_CASE("a backend with operators, written with the kit") {
  Config config = config_for({build_tree() / "tests/compatibility/libkit.so", "reference"});
  check_runs(
      {
          {"y = kit.Blend(a, b)", {"float[2, 1] {2, 4}", "float[2] {10, 20}"}, {"float[2, 2] {11, 21, 12, 22}"}},
          {"y = kit.Square(x)", {"double[2] {-3, 2}"}, {"double[2] {9, 4}"}},
          {R"(y = kit.Halves <through = "float16"> (x))", {"float[2] {2049, 1}"}, {"float[2, 1] {2048, 1}"}},
          {R"(y = kit.Halves <through = "bfloat16"> (x))", {"float[2] {257, 1}"}, {"float[2, 1] {256, 1}"}},
          {R"(y = kit.Halves <through = "float4_e2m1"> (x))", {"float[2] {99, -0.6}"}, {"float[2, 1] {6, -0.5}"}},
          {R"(y = kit.Halves <through = "float8_e8m0"> (x))", {"float[2] {5, 7}"}, {"float[2, 1] {4, 8}"}},
      },
      config);
  check_refusals(
      {
          {"y = kit.Blend(a, b)", {"double {2}", "double {1}"}, "takes only float32"},
          {R"(y = kit.Halves <through = "float7"> (x))", {"float[2] {1}"}, "there is no type float7"},
          {R"(y = kit.Halves <through = "float16"> (x))", {"float[3] {1}"}, "the remainder must match, got 1 and 0"},
          {R"(y = kit.Halves <through = "int8"> (x))", {"float[2] {1}"}, "int8 is no small float"},
      },
      config);
  CHECK(gradient_difference("g (float[n] x) => (float[] y) { y = kit.Blend(x, x) }", config,
                            {{"x", tensor("float[2] {0}")}, {"y.seed", tensor("float[2] {2, 4}")}},
                            "float[2] {3, 6}") == "");
  check_sparse_call(config, "kit.Square", "float[2, 2] {0, 4, 0, 9}");

  const Tensor x = tensor("float[2] {1, -2}");
  Context diary = load("g (float[2] x) => (y) { y = kit.Diary(x) }", config).make_context();
  diary.run({{"x", x}});
  CHECK(difference(diary.run({{"x", x}}).at("y"), tensor(R"(string[2] {"call 1", "call 2"})")) == "");

  const char* const model = R"(g (float[n] x) => (y) <float two = {2}, float five = {5}> {
    a = Mul(x, two)  b = Mul(a, five)  y = Sub(b, x)
  })";
  CHECK(steps_of(load(model, config), {x}, true) == "Products@kit Blend@kit");
  CHECK(difference(run(load(model, config), {x}).at(0), tensor("float[2] {9, -18}")) == "");
  config.backend_settings["kit"] = {{"level", "0"}, {"fuses", "false"}};
  CHECK(steps_of(load(model, config), {x}) == "Mul Mul Sub");
}

}  // namespace
}  // namespace tenon::testing
