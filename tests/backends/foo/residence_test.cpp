// What stays on a device from call to call, and from iteration to iteration: recordings and values.
#include "tests/backends/foo/foo.hpp"

namespace tenon::testing {
namespace {

const char* const softmax_chain = "g (float[n] x) => (float[] y) { a = Relu(x) b = Add(a, x) y = Softmax(b) }";

/// What the device was asked to do for these sizes, in the last of several rounds.
foo_counters last_round(const Config& config, const Integers& sizes) {
  const Runtime runtime(config);
  const Program oracle = load(softmax_chain);
  Context context = runtime.load_bytes(model_bytes(softmax_chain)).make_context();
  foo_counters before{};
  std::uint64_t seed = 0;
  for (int round = 0; round < 5; ++round) {
    before = counters_of(runtime);
    for (const std::int64_t size : sizes) {
      const std::vector<Value> inputs{random_tensor(DType::float32, {size}, ++seed)};
      std::vector<Value> outputs(1);
      context.run(inputs, outputs);
      CHECK(difference(outputs[0], run(oracle, inputs)[0], Tolerance{1e-5, 1e-5}) == "");
    }
  }
  return {.captures = counters_of(runtime).captures - before.captures,
          .replays = counters_of(runtime).replays - before.replays};
}

TEST_CASE("sizes that take turns replay their own recordings, also after the arena has moved") {
  for (const Integers& sizes : {Integers{3, 9}, Integers{3, 3, 9, 9}, Integers{2, 40, 7000, 5}, Integers{1, 2, 3, 4}}) {
    const foo_counters counted = last_round(foo_config(), sizes);
    CHECK(counted.captures == 0);
    CHECK(counted.replays == sizes.size());
  }
}

TEST_CASE("sizes that have stopped growing are recorded whole") {
  const Runtime runtime(foo_config({{"latency_us", "0"}}));
  Context context = runtime.load_bytes(model_bytes(softmax_chain)).make_context();
  for (std::int64_t call = 1; call < 20; ++call) {
    context.run({{"x", image({std::min<std::int64_t>(call, 5)})}});
  }
  CHECK(counters_of(runtime).captures == 1);
  CHECK(counters_of(runtime).replays > 0);
}

TEST_CASE("a Context keeps the recordings of as many plans as the plan cache holds") {
  Config config = foo_config();
  config.plan_cache_size = 2;
  CHECK(last_round(config, {3, 9}).replays == 2);
  CHECK(last_round(config, {3, 9, 5, 7}).replays == 0);
}

TEST_CASE("a decoder replays the steps around its growing cache, in every sequence") {
  const std::string model = R"(g (float[past, 64] cache, float[1, 64] x) => (float[] grown, float[] y) {
    a = Relu(x) key = Add(a, x) grown = Concat<axis = 0>(cache, key) b = Mul(key, x) y = Softmax(b)
  })";
  constexpr std::uint64_t tokens = 30;
  for (const bool is_carried : {true, false}) {
    CAPTURE(is_carried);
    const Runtime runtime(foo_config({{"latency_us", "0"}}));
    const Program program = runtime.load_bytes(model_bytes(model));
    const Program oracle = load(model);
    Context context = is_carried ? program.make_context({{"grown", "cache"}}) : program.make_context();
    context.keep_on_device("grown");
    foo_counters before{};
    for (const std::int64_t prompt : {50, 3, 11}) {
      before = counters_of(runtime);
      Values inputs{{"cache", image({prompt, 64})}};
      Value expected_cache = inputs.at("cache");
      for (std::uint64_t token = 0; token < tokens; ++token) {
        inputs["x"] = random_tensor(DType::float32, {1, 64}, token);
        const Values expected = oracle.run({{"cache", expected_cache}, {"x", inputs.at("x")}});
        const Values outputs = context.run(inputs);
        CHECK(difference(outputs.at("y"), expected.at("y"), Tolerance{1e-5, 1e-5}) == "");
        expected_cache = expected.at("grown");
        inputs["cache"] = is_carried ? Value() : outputs.at("grown");
      }
      CHECK(counters_of(runtime).uploads - before.uploads == 1 + tokens);
      CHECK(counters_of(runtime).downloads - before.downloads == tokens);
      CHECK(difference(is_carried ? context.carried("cache") : inputs.at("cache").tensor().to_host(), expected_cache) ==
            "");
    }
    CHECK(counters_of(runtime).captures == before.captures);
    CHECK(counters_of(runtime).replays - before.replays >= 2 * (tokens - 4));
  }
}

std::string around_flow(const std::string& node) {
  return "g (float[n, 2] x) => (float[] y) <int64 trips = {7}, int64 none = {0}, bool yes = {1}> { a = Relu(x) " +
         node + " y = Add(r, r) }";
}

TEST_CASE("what control flow carries and gives stays on the device") {
  const std::string step = "<body = b (int64 i, bool go, float[] v) => (bool on, float[] w";
  const std::string scan = "<num_scan_inputs = 1, body = b (float[] row) => (float[] w) { w = Mul(row, row) }";
  const std::string branches =
      "<then_branch = t () => (float[] p) { p = Mul(a, x) }, "
      "else_branch = e () => (float[] q) { q = Sub(a, x) }>";
  // With the uploads and the downloads that a call may take. The input and the output are one of each.
  const std::vector<std::tuple<std::string, std::uint64_t, std::uint64_t>> rows{
      {"s = Size(x) c = Greater(s, trips) r = If(c) " + branches, 2, 1},
      {"r = Loop(trips, yes, a) " + step + ") { on = Identity(go) u = Add(v, a) w = Relu(u) }>", 1, 1},
      {"r = Loop(none, yes, a) " + step + ") { on = Identity(go) w = Add(v, a) }>", 1, 1},
      {"l, r = Loop(trips, yes, a) " + step + ", float[] s) { on = Identity(go) w = Add(v, a) s = Mul(w, a) }>", 1, 1},
      // The first part is on the host, and the later ones are not.
      {"l, r = Loop(trips, yes, x) " + step + ", float[] s) { on = Identity(go) w = Add(v, a) s = Identity(v) }>", 3,
       1},
      {"r = Scan(a) " + scan + ">", 1, 1},
      {"r = Scan(a) " + scan + ", scan_input_directions = [1]>", 1, 1},
      // Other axes and orders are the host's work.
      {"r = Scan(a) " + scan + ", scan_input_axes = [1]>", 3, 2},
      {"r = Scan(a) " + scan + ", scan_output_axes = [1]>", 2, 6},
      {"r = Scan(a) " + scan + ", scan_output_directions = [1]>", 2, 6},
  };
  for (const auto& [node, uploads, downloads] : rows) {
    CAPTURE(node);
    const Runtime runtime(foo_config({{"latency_us", "20"}}));
    const Program program = runtime.load_bytes(model_bytes(around_flow(node)));
    run(program, {image({5, 2})});
    CHECK(counters_of(runtime).uploads <= uploads);
    CHECK(counters_of(runtime).downloads == downloads);
    check_against_reference(program, around_flow(node), {image({5, 2}), image({1, 2}), image({0, 2})});
  }
}

TEST_CASE("a Loop's body replays, and its state stays on the device from call to call") {
  const Runtime runtime(foo_config({{"latency_us", "0"}}));
  const Program program = runtime.load_bytes(model_bytes(R"(
    g (float[2] state, float[2] x) => (float[2] next) <int64 trips = {20}, bool yes = {1}> {
      a = Relu(x)
      next = Loop(trips, yes, state) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go) u = Add(v, a) w = Relu(u)
      }>
    })"));
  Context context = program.make_context({{"next", "state"}});
  context.run({{"state", tensor("float[2] {1, 2}")}, {"x", tensor("float[2] {1, -1}")}});
  context.run({{"x", tensor("float[2] {0, 3}")}});
  CHECK(counters_of(runtime).uploads == 3);
  CHECK(counters_of(runtime).downloads == 0);
  CHECK(counters_of(runtime).replays >= 30);
  CHECK(difference(context.carried("state"), tensor("float[2] {21, 62}")) == "");
}

TEST_CASE("parts of different shapes are refused on a device too") {
  const Program program = load(around_flow(R"(l, r = Loop(trips, yes, a) <body = b (int64 i, bool go, float[] v) =>
      (bool on, float[] w, float[] s) { on = Identity(go) w = Concat<axis = 0>(v, a) s = Relu(w) }>)"),
                               foo_config());
  CHECK_ERROR("must have one shape, got [2, 2] and [3, 2]", run(program, {image({1, 2})}));
}

}  // namespace
}  // namespace tenon::testing
