// What runs in the app runs isolated too.
#include <sys/stat.h>

#include "core/execute/ahead_of_time.hpp"
#include "core/isolation/isolate.hpp"
#include "tests/backends/foo/foo.hpp"
#include "tests/isolation/workers.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("an isolated backend gets whole regions, and stays out of the process") {
  const Program program = load(two_regions, isolating("unruly"));
  CHECK(steps_of(program, {tensor("float[2] {1}")}, true) == "Region@unruly Sign@reference Region@unruly");
  for (const std::int64_t length : {3, 1, 100'000, 5, 6, 7, 8, 9}) {
    CHECK(is_right(program, 1, length));
  }
  CHECK(text_of("/proc/self/maps").find("libtenon_unruly") == std::string::npos);
}

TEST_CASE("every kind of operator and value crosses to a worker") {
  check_runs(
      {
          {"y = Add(a, b)", {"int64[2, 1] {1, 2}", "int64[2] {10, 20}"}, {"int64[2, 2] {11, 21, 12, 22}"}},
          {"y = Add(a, a)", {"float[0] {}"}, {"float[0] {}"}},
          {"y = Not(a)", {"bool[2] {1, 0}"}, {"bool[2] {0, 1}"}},
          {"y = Cast <to = 22> (a)", {"float[3] {1, -2, 7}"}, {"int4[3] {1, -2, 7}"}},
          {"y = StringConcat(a, b)", {R"(string[2] {"a", ""})", R"(string[1] {"bc"})"}, {R"(string[2] {"abc", "bc"})"}},
          {"i = NonZero(x)  y = Neg(i)", {"float[4] {0, 1, 0, 1}"}, {"int64[1, 2] {-1, -3}"}},
          {"y = Tile(x, times)", {"float[2] {1, 2}", "int64[1] {2}"}, {"float[4] {1, 2, 1, 2}"}},
          {"a = Neg(x)  s = Shape(a)  b = Reshape(a, s)  y = Expand(b, s)", {"float[2] {1, 2}"}, {"float[2] {-1, -2}"}},
          {"g (float[n] x, bool c) => (y) { y = If(c) <then_branch = t () => (a) { a = Neg(x) },"
           "                                            else_branch = e () => (b) { b = Abs(x) }> }",
           {"float[2] {1, -2}", "bool {1}"},
           {"float[2] {-1, 2}"}},
          {"g (float[n] x, int64 turns) => (y) { y = Loop(turns, , x) <body = b (int64 i, bool c, float[m] v) => (d, "
           "w) {"
           "  d = Identity(c)  w = Concat <axis = 0> (v, x) }> }",
           {"float[1] {5}", "int64 {6}"},
           {"float[7] {5}"}},
      },
      isolating("reference"));
  check_refusals({{"y = Gather(x, i)", {"float[2] {0}", "int64[1] {5}"}, "5"}}, isolating("reference"));
}

TEST_CASE("an isolated backend's own operators keep their rules, decompositions, state and random numbers") {
  const Config config = isolating("unruly");
  check_runs(
      {
          {"y = c.Repeat <times = 3> (x)", {"float[1] {5}"}, {"float[3] {5}"}},
          {"y = c.Scale(x)", {"float[2] {1, 2}"}, {"float[2] {3, 6}"}},
          {"g (float[n] x) => (y) <float floor = {1}> { y = c.Above(x, floor) }",
           {"float[4] {3, 1, 0, 2}"},
           {"float[2] {3, 2}"}},
          {"g (int8[n, 3] x) => (y) { y = c.Length(x) }", {"int8[2, 3] {0}"}, {"int64 {6}"}},
          {"g (bool[n] x) => (y) { y = c.Describe(x) }", {"bool[5] {1}"}, {R"(string {"5 elements"})"}},
          {"g (float x) => (y) { a = Neg(x)  b = c.Bump(a)  y = Add(a, b) }", {"float {3}"}, {"float {-4}"}},
      },
      config);
  check_refusals({{"y = c.Repeat <times = 0> (x)", {"float[1] {5}"}, "times must be positive"},
                  {"y = c.Repeat(x)", {"float[5] {5}"}, "the length must be at most 4, got 5"}},
                 config);
  CHECK(load("g (float[n] x) => (float[] y) { y = c.Repeat(x) }", config).outputs().at(0).shape->at(0).expression ==
        "2*n");

  const Program counting = load("g (float x) => (count) { count = c.Count(x) }", config);
  Context first = counting.make_context();
  Context second = counting.make_context();
  const Values feed{{"x", tensor("float {0}")}};
  first.run(feed);
  CHECK(difference(second.run(feed).at("count"), tensor("int64 {1}")) == "");
  CHECK(difference(first.run(feed).at("count"), tensor("int64 {2}")) == "");

  const char* drawing = "g () => (y) { y = RandomUniform <shape = [4]> () }";
  Context here = load(drawing).make_context();
  Context there = load(drawing, isolating("reference")).make_context();
  for (int turn = 0; turn < 2; ++turn) {
    CHECK(difference(there.run(Values()).at("y"), here.run(Values()).at("y")) == "");
  }
}

std::string convolutions() {
  return "g (float[n, 4, h, w] x) => (float[] y) <float zero = {0}, float six = {6}, " + weight("gain", {1, 4, 1, 1}) +
         ", " + weight("norm", {4, 1, 1}, 1, 2) + ", " + weight("w1", {32, 4, 3, 3}) + ", " +
         weight("w2", {32, 32, 3, 3}) + R"(> {
    a = Mul(gain, x)  b = Div(a, norm)  c = Clip(b, zero, six)  d = Conv(c, w1)  e = Conv(d, w2)  y = Relu(e) })";
}

TEST_CASE("backends with passes and private layouts run at open sizes, as one region") {
  for (const char* backend : {"foo", "cpu-onednn"}) {
    CAPTURE(backend);
    const Program program = load(convolutions(), isolating(backend));
    CHECK(steps_of(program, {image({1, 4, 5, 5})}, true) == std::string("Region@") + backend);
    check_against_reference(program, convolutions(), {image({1, 4, 5, 5}), image({2, 4, 6, 7}), image({0, 4, 5, 5})},
                            {1e-3, 1e-3});
  }
}

TEST_CASE("a device backend of release 1.0 that has only parts of an operator runs isolated") {
  const Config config = isolating(build_tree() / "tests/compatibility/libdevice_released.so");
  const Program program = load("g (float[n] x) => (y) { a = Abs(x)  y = Neg(a) }", config);
  CHECK(steps_of(program, {tensor("float[1] {1}")}, true) == "Region@device");
  for (int turn = 0; turn < 3; ++turn) {
    CHECK(difference(run(program, {tensor("float[2] {1, -2}")}).at(0), tensor("float[2] {-1, -2}")) == "");
  }
}

TEST_CASE("sizes that an isolated backend declines go to the next backends") {
  Config config = isolating("unruly", {{"longest", "4"}});
  // The worker has a reference of its own, unless that is listed by its file.
  for (const std::string& next : {std::string("reference"), find_plugin("reference", config).string()}) {
    config.backends.back() = next;
    const Program program = load(two_regions, config);
    CHECK(is_right(program, ORDER_SEGFAULT, 5));
    CHECK_ERROR("SIGSEGV", is_right(program, ORDER_SEGFAULT, 4));
  }
}

TEST_CASE("carried state, chosen outputs and placement rules hold across isolation") {
  Config config = isolating("unruly");
  config.node_placement["kept"] = "reference";
  const Program program = load("g (float[1] x) => (y, z) { y = Neg(x)  z = Relu(x)  }", config);
  Context context = program.make_context({{"y", "x"}});
  context.run({{"x", tensor("float[1] {-3}")}});
  kill_only_worker();
  CHECK(difference(context.run(Values()).at("z"), tensor("float[1] {3}")) == "");
  CHECK(program.run({{"x", Tensor::from<float>({1}, {ORDER_SEGFAULT})}}, {"y"}).size() == 1);
  CHECK(steps_of(load("g (float[1] x) => (y) { a = Neg(x)  [kept] y = Relu(a) }", config), {tensor("float[1] {1}")},
                 true) == "Region@unruly Relu@reference");
}

TEST_CASE("eager calls reach an isolated backend on the host, and an isolated device is refused") {
  const Runtime runtime(isolating("unruly"));
  const auto relu_of = [&](float x) { return relu(Array(Tensor::from<float>({1}, {x}), Device(runtime))).read(); };
  CHECK_ERROR("SIGABRT", relu_of(ORDER_ABORT));
  CHECK(difference(relu_of(-1), tensor("float[1] {0}")) == "");
  CHECK_ERROR("\"foo\" is isolated, so no tensor can live on its devices", Device(Runtime(isolating("foo")), "foo:0"));
}

TEST_CASE("an isolated compiler fills and reads the compile cache") {
  const ScratchFolder cache;
  const auto config_with = [&](const char* setting) {
    Config config = isolating("foo", {{"regions", "true"}, {setting, "false"}});
    config.compile_cache = cache.path();
    return config;
  };
  const std::string model = "g (float[n] x) => (float[] y) { a = Relu(x)  y = Add(a, x) }";
  const std::vector<Value> inputs{tensor("float[2] {-1, 2}")};
  const Runtime compiling = compiling_runtime(config_with("attached"), open_in_worker);
  CHECK(compile_ahead(compiling.load_bytes(model_bytes(model)), inputs).blobs == 1);
  Warnings warnings;
  Config reading = warnings.of(config_with("compiler"));
  reading.log_level = LogLevel::info;
  const Program program = load(model, reading);
  CHECK(difference(run(program, inputs).at(0), tensor("float[2] {-1, 4}")) == "");
  CHECK(warnings.count("declines") == 0);
  run(program, {tensor("float[3] {1}")});
  CHECK(warnings.count("declines") > 0);
}

/// What the shared memory that this process has open takes.
std::size_t shared_bytes() {
  std::size_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    struct stat status{};
    if (std::filesystem::read_symlink(entry, closed).string().starts_with("/memfd:tenon") &&
        stat(entry.path().c_str(), &status) == 0) {
      bytes += static_cast<std::size_t>(status.st_blocks) * 512;
    }
  }
  return bytes;
}

TEST_CASE("a Program's weights are shared once, and go with it") {
  constexpr std::int64_t count = 1 << 20;
  const Tensor weights = random_tensor(DType::float32, {count}, 1);
  const Runtime runtime(isolating("reference"));
  const std::size_t before = shared_bytes();
  std::optional<Program> program =
      runtime.load_bytes(model_around("a = Add(x, w)  b = NonZero(a)  y = Mul(x, w)", {{"float[1]"}, {"", weights}}));
  CHECK((shared_bytes() - before) / weights.byte_size() == 1);
  CHECK(difference(program->run({{"x", tensor("float[1] {1}")}}, {"y"}).at("y"), weights) == "");
  program.reset();
  CHECK(shared_bytes() < before + weights.byte_size() / 4);
  CHECK(text_of(fmt::format("/proc/{}/maps", children().at(0))).find("r--s") == std::string::npos);
}

TEST_CASE("many threads share one worker") {
  const Program program = load(two_regions, isolating("unruly"));
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int turn = 1; turn <= 25; ++turn) {
          right += is_right(program, turn, turn) ? 1 : 0;
        }
      });
    }
  }
  CHECK(right == 100);
  CHECK(children().size() == 1);
}

}  // namespace
}  // namespace tenon::testing
