// Each of the config's limits holds at its value, can be moved, and is named by its refusal.
#include <fmt/format.h>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config with(const Limits& limits, std::vector<std::string> backends = {"reference"}) {
  Config config = config_for(std::move(backends));
  config.limits = limits;
  return config;
}

TEST_CASE("rank is limited wherever a tensor comes from") {
  const char* message = "a tensor has 4 axes, past the limit of 3; Config::limits.rank sets it";
  const char* four = "int64[4] {1}";
  check_refusals(
      {{"y = Neg(x)", {"float[1, 1, 1, 1] {0}"}, message},
       {"y = Reshape(x, shape)", {"float {0}", four}, message},
       {"y = ConstantOfShape(shape)", {four}, message},
       {"g (int64[n] shape) => (y) <float x = {1}> { y = Reshape(x, shape) }", {four}, message},
       {"y = Gather(x, i)", {"float[1, 1] {0}", "int64[1, 1, 1] {0}"}, message},
       {"g (float[] x) => (y) { y = Neg(x) }", {"float[1, 1, 1, 1] {0}"}, message},
       {"g (float[] x) => (float[] x) {}", {"float[1, 1, 1, 1] {0}"}, message},
       {"s = SequenceConstruct(x) y = ConcatFromSequence<axis = 0, new_axis = 1>(s)", {"float[1, 1, 1] {0}"}, message}},
      with({.rank = 3}));
  check_runs({{"y = Reshape(x, shape)", {"float {5}", four}, {"float[1, 1, 1, 1] {5}"}}}, with({.rank = 4}));
}

TEST_CASE("rank can be raised past its default") {
  const char* model = "g (float x, int64[n] shape) => (y) { t = Reshape(x, shape) y = Neg(t) }";
  const std::vector<Value> inputs{tensor("float {5}"), tensor("int64[100] {1}")};
  CHECK_ERROR("100 axes, past the limit of 64", run(load(model), inputs));
  CHECK(difference(run(load(model, with({.rank = 100})), inputs)[0],
                   Tensor::from<float>(std::vector<std::int64_t>(100, 1), {-5})) == "");
}

TEST_CASE("a rank that a model only declares costs no memory for its axes") {
  for (const char* node : {"Reshape(x, list)", "Expand(x, list)", "ConstantOfShape(list)", "Unsqueeze(x, list)"}) {
    INFO(node);
    // Refusing and leaving the rank open are both right. Making the axes would take more memory than there is.
    const std::string error =
        error_of([&] { load(fmt::format("g (float x, int64[1000000000000] list) => (y) {{ y = {} }}", node)); });
    CHECK_MESSAGE((error == no_error || error.find("limits.rank") != std::string::npos), error);
  }
}

std::string nested_branches(int depth) {
  std::string graph = "inner () => (float y) { y = Neg(x) }";
  for (int level = depth; level > 0; --level) {
    graph = fmt::format(
        "g{0} ({1}) => (float y{0}) {{ y{0} = If(c) <then_branch = {2}, else_branch = other () => (float z) {{ z = "
        "Abs(x) }}> }}",
        level, level == 1 ? "bool c, float x" : "", graph);
  }
  return graph;
}

TEST_CASE("nesting is limited, and the deepest that can be allowed runs") {
  const std::vector<Value> inputs{tensor("bool {1}"), tensor("float {2}")};
  for (const int limit : {3, 128}) {
    const Config config = with({.nesting = static_cast<std::size_t>(limit)});
    CHECK(difference(run(load(nested_branches(limit), config), inputs)[0], tensor("float {-2}")) == "");
    CHECK_ERROR("limits.nesting", load(nested_branches(limit + 1), config));
  }
}

TEST_CASE("nodes are counted with those of subgraphs") {
  load(nested_branches(1), with({.nodes = 3}));
  CHECK_ERROR("past the limit of 2; Config::limits.nodes", load(nested_branches(1), with({.nodes = 2})));
}

TEST_CASE("a size whose formula is too large is found at run time") {
  const char* model = "g (float[a] x, float[b] w) => (y) { t = Concat<axis = 0>(x, w) y = Concat<axis = 0>(t, x) }";
  CHECK(load(model).outputs()[0].shape.value()[0].expression == "2*a + b");
  const Program program = load(model, with({.expression_size = 1}));
  CHECK(program.outputs()[0].shape.value()[0].expression == "");
  CHECK(difference(run(program, {tensor("float[1] {1}"), tensor("float[2] {2, 3}")})[0],
                   tensor("float[4] {1, 2, 3, 1}")) == "");
}

TEST_CASE("memory is limited on the host and on a device, and a refusal leaves the context usable") {
  for (const char* backend : {"reference", "foo"}) {
    INFO(backend);
    Context context =
        load("g (float[n] x) => (y) { t = Add(x, x) y = Relu(t) }", with({.memory_bytes = 1'000'000}, {backend}))
            .make_context();
    const auto call = [&](const char* input) { return context.run({{"x", tensor(input)}}).at("y"); };
    CHECK_ERROR("past the limit of 1000000; Config::limits.memory_bytes sets it", call("float[250001] {1}"));
    CHECK(difference(call("float[1000] {1}"), tensor("float[1000] {2}")) == "");
  }
}

TEST_CASE("results count as memory until they are dropped, and idle buffers make room") {
  const Program program = load("g (int64[1] n) => (y) { y = ConstantOfShape(n) }", with({.memory_bytes = 1'000'000}));
  Context context = program.make_context();
  const auto fill = [&](std::int64_t bytes) {
    return context.run({{"n", Tensor::from<std::int64_t>({1}, {bytes / 4})}});
  };
  Values kept = fill(600'000);
  CHECK_ERROR("limits.memory_bytes", fill(600'000));
  kept.clear();
  CHECK(fill(990'000).at("y").tensor().byte_size() == 990'000);
  CHECK(fill(100'000).at("y").tensor().byte_size() == 100'000);
}

TEST_CASE("a loop that gathers without end stops at the memory limit") {
  const Program program = load(R"(g (bool yes, float[1000] x) => (rows) {
    rows = Loop("", yes) <body = body (int64 turn, bool go) => (bool go, float[1000] row) { row = Neg(x) }>
  })",
                               with({.memory_bytes = 1'000'000}));
  CHECK_ERROR("limits.memory_bytes", run(program, {tensor("bool {1}"), tensor("float[1000] {1}")}));
}

}  // namespace
}  // namespace tenon::testing
