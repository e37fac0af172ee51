// What a program that embeds Tenon asks of it, and the threads that it lends.
#include "tenon/support.hpp"

#include <algorithm>
#include <thread>

#include "tenon/lent_threads.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Runtime runtime_of_backends(std::vector<std::string> backends, int threads = 1) {
  Config config;
  config.backends = std::move(backends);
  config.threads = threads;
  return Runtime(config);
}

TEST_CASE("every node that no backend takes is listed, and one in a subgraph stands under its holder") {
  const std::string model = model_bytes(R"(g (float[n, 4] x, bool c) => (float[] y) {
    [first] a = Erf(x)
    [fine] b = Relu(a)
    d = Erf(b)
    [choice] y = If(c) <then_branch = t () => (float[] p) { p = Relu(d) }, else_branch = e () => (float[] q) { q = Erf(d) }>
  })");
  const std::vector<UnsupportedNode> nodes = unsupported_nodes(runtime_of_backends({"foo"}), model);
  REQUIRE(nodes.size() == 3);
  CHECK(nodes[0].name == "choice");
  CHECK(nodes[0].reason.starts_with("in its else_branch: no backend supports this Erf"));
  CHECK(nodes[1].name == "d");
  CHECK(nodes[2].name == "first");
  CHECK(unsupported_nodes(runtime_of_backends({"foo", "reference"}), model).empty());
}

TEST_CASE("operators are listed with their signatures") {
  const std::vector<OperatorInfo> defined = defined_operators(runtime_of_backends({"reference"}));
  const auto where = std::ranges::find(defined, "Where", &OperatorInfo::name);
  REQUIRE(where != defined.end());
  CHECK(where->inputs.at(0).dtypes == std::vector{DType::boolean});
  CHECK(where->inputs.at(1).type_variable == where->outputs.at(0).type_variable);
  CHECK(std::ranges::count(defined, "foo", &OperatorInfo::plugin) == 0);

  Config config;
  config.plugins = {"absent"};
  const std::vector<OperatorInfo> installed = installed_operators(config);
  CHECK(std::ranges::count(installed, "SuperFOO", &OperatorInfo::name) == 1);
  CHECK(std::ranges::count(installed, "", &OperatorInfo::plugin) == 0);
}

TEST_CASE("the outputs' shapes are told where the inputs' shapes decide them") {
  const Program program = load(R"(g (float[n, 2] x, float[n] z) => (float[] twice, int64[] found) {
    twice = Concat<axis = 0>(x, x)
    found = NonZero(z)
  })");
  using Shapes = std::vector<std::optional<std::vector<std::int64_t>>>;
  const Tensor x(DType::float32, {3, 2});
  CHECK(output_shapes(program, {{"x", x}, {"z", Tensor(DType::float32, {3})}}) == Shapes{{{6, 2}}, std::nullopt});
  // This feed runs on another variant, of which nothing is known yet.
  CHECK(output_shapes(program, {{"x", x}, {"z", Tensor(DType::float32, {4})}}) == Shapes(2));
  CHECK_THROWS_AS(output_shapes(program, {{"x", x}, {"z", x}}), Error);
}

TEST_CASE("a run on lent threads is right, whichever of the calls their pool makes") {
  const Program program = runtime_of_backends({"cpu-onednn", "reference"}, 3)
                              .load_bytes(model_bytes("g (float[n, n] x) => (float[] y) { y = MatMul(x, x) }"));
  constexpr std::int64_t side = 256;
  const Tensor ones = Tensor::from({side, side}, std::vector<float>(side * side, 1));
  for (const std::size_t most : {0, 1, 3}) {
    std::size_t loops = 0;
    const LentThreads lent([&](std::size_t count, LentThreads::Task task, void* argument) {
      ++loops;
      std::vector<std::jthread> threads;
      threads.reserve(most);
      for (std::size_t index = 0; index < std::min(count, most); ++index) {
        threads.emplace_back(task, argument, index);
      }
    });
    const Values outputs = program.run({{"x", ones}});
    CHECK(std::ranges::count(outputs.at("y").tensor().values<float>(), float{side}) == side * side);
    CHECK(loops > 0);
  }
}

}  // namespace
}  // namespace tenon::testing
