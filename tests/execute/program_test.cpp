// The public API: feeds, outputs, variants, lifetimes and threads.
#include <algorithm>
#include <array>
#include <thread>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

const char* const doubling = "g (float[n, 2] x) => (float[] y) { y = Add(x, x) }";

TEST_CASE("a program describes its inputs and outputs") {
  const Program program =
      load("g (float[n, ?] x, float[1] w) => (float[] y) <float[1] w = {2}> { y = Concat<axis = 0>(x, x) }");
  CHECK(program.inputs()[0].name == "x");
  CHECK(!program.inputs()[0].has_default);
  CHECK(program.inputs()[1].has_default);
  const std::vector<SizeInfo> shape = program.outputs()[0].shape.value_or(std::vector<SizeInfo>());
  REQUIRE(shape.size() == 2);
  CHECK(shape[0].expression == "2*n");
  CHECK(shape[1].expression.empty());
}

TEST_CASE("a wrong feed is refused by name, and the program stays usable") {
  Config config = config_for();
  config.dims = {{"n", {1, 4}}};
  const Program program = load(doubling, config);
  const auto feed = [&](const char* name, const char* text) { program.run({{name, value(text)}}); };
  CHECK_ERROR(R"(input "x" must hold float32, got float64)", feed("x", "double[1, 2] {1}"));
  CHECK_ERROR(R"(input "x" must have rank 2, got 1)", feed("x", "float[2] {1}"));
  CHECK_ERROR(R"(input "x" must have size 2 on axis 1, got 3)", feed("x", "float[1, 3] {1}"));
  CHECK_ERROR(R"(input "x" must have size 1 to 4 on axis 0, got 5)", feed("x", "float[5, 2] {1}"));
  CHECK_ERROR("got a sequence", feed("x", "seq(float[1, 2] {1})"));
  CHECK_ERROR(R"(no input named "X"; did you mean "x"?)", feed("X", "float[1, 2] {1}"));
  CHECK_ERROR(R"(input "x" (float32[n, 2]) is missing)", program.run({}));
  CHECK(difference(run(program, {tensor("float[1, 2] {1, 2}")})[0], tensor("float[1, 2] {2, 4}")) == "");
}

TEST_CASE("results go into the caller's memory, which must fit and must not overlap") {
  Context context = load(doubling).make_context();
  std::array<float, 2> memory{};
  std::vector<Value> inputs{tensor("float[1, 2] {1, 2}")};
  std::vector<Value> outputs{Tensor::borrow(DType::float32, {1, 2}, memory.data())};
  context.run(inputs, outputs);
  CHECK(memory == std::array<float, 2>{2, 4});

  CHECK_ERROR(R"(the tensor given for output "y" shares memory)", context.run(std::vector(outputs), outputs));
  inputs[0] = tensor("float[2, 2] {1}");
  CHECK_ERROR(R"(output "y" is float32[2, 2], but the tensor given for it is float32[1, 2])",
              context.run(inputs, outputs));
  CHECK(memory == std::array<float, 2>{2, 4});
}

TEST_CASE("an output shares memory with no input, weight, other output or later result") {
  Context context =
      load(R"(g (float[2] x) => (float[] x, float[] w, float[] a, float[] b, float[] c) <float[2] w = {5, 6}> {
    a = Neg(x) b = Neg(x) c = Identity(a)
  })")
          .make_context();
  const Tensor x = tensor("float[2] {1, 2}");
  const Values first = context.run({{"x", x}});
  float mark = 10;
  for (const auto& [name, output] : first) {
    output.tensor().values<float>()[0] = mark++;
  }
  const Values second = context.run({{"x", x}});
  mark = 10;
  for (const auto& [name, output] : first) {
    CHECK(output.tensor().values<float>()[0] == mark++);
  }
  CHECK(difference(second.at("w"), tensor("float[2] {5, 6}")) == "");
  CHECK(difference(second.at("c"), tensor("float[2] {-1, -2}")) == "");
}

TEST_CASE("each set of overridden defaults gets its own answer, however many there are") {
  const Program program =
      load(R"(g (float a, float b, float c) => (float[] y) <float a = {1}, float b = {2}, float c = {4}> {
    y = Sum(a, b, c)
  })");
  for (unsigned turn = 0; turn < 16; ++turn) {
    Values inputs;
    for (unsigned bit = 0; bit < 3; ++bit) {
      if (((turn >> bit) & 1U) == 0) {
        inputs.emplace(std::string(1, "abc"[bit]), tensor("float {0}"));
      }
    }
    CHECK(program.run(inputs).at("y").tensor().values<float>()[0] == static_cast<float>(turn % 8));
  }
}

TEST_CASE("a context outlives its program and its runtime, and strings outlive their context") {
  const auto joined = [] {
    Context context = load("g (string[1] a) => (string[] y) { y = StringConcat(a, a) }").make_context();
    return context.run({{"a", Tensor::from_strings({1}, {std::string(40, 'x')})}});
  }();
  CHECK(joined.at("y").tensor().string(0) == std::string(80, 'x'));
}

TEST_CASE("threads with different sizes on one program get the serial answers") {
  Config config = config_for({"cpu-onednn", "reference"});
  config.plan_cache_size = 3;
  const Program program = load(R"(g (float[n, 64] x) => (float[] y) <int64[2] size = {64, 64}> {
    w = ConstantOfShape<value = float[1] {0.25}>(size)
    p = MatMul(x, w) s = Add(p, x) y = Softmax(s)
  })",
                               config);
  constexpr int sizes = 12;
  std::vector<Value> inputs;
  std::vector<Value> expected;
  for (int rows = 0; rows < sizes; ++rows) {
    inputs.emplace_back(random_tensor(DType::float32, {rows * 37, 64}, rows));
    expected.push_back(run(program, {inputs.back()})[0]);
  }
  std::vector<std::string> faults(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(faults.size());
    for (std::size_t thread = 0; thread < faults.size(); ++thread) {
      threads.emplace_back([&, thread] {
        for (std::size_t turn = 0; turn < 20; ++turn) {
          const std::size_t index = (thread + turn * 5) % sizes;
          faults[thread] += difference(run(program, {inputs[index]})[0], expected[index]);
        }
      });
    }
  }
  CHECK(faults == std::vector<std::string>(8));
}

TEST_CASE("a tensor that cannot be had is an error, and the program stays usable") {
  const Program program = load("g (int64[2] shape) => (float[] y) { y = ConstantOfShape(shape) }");
  CHECK_ERROR("out of memory", run(program, {tensor("int64[2] {100000000, 100000000}")}));
  CHECK_ERROR("too large", run(program, {tensor("int64[2] {4000000000000, 4000000000000}")}));
  CHECK(run(program, {tensor("int64[2] {1, 2}")})[0].tensor().count() == 2);
}

TEST_CASE("denormals are flushed only on request, and the caller's mode comes back") {
  const char* model = "g (float[n] x) => (float[] y) <float small = {1e-10}> { y = Mul(x, small) }";
  const auto flushed_count = [&](bool flushes) {
    Config config = config_for({"cpu-onednn"});
    config.flush_denormals = flushes;
    const std::vector<Value> outputs = run(load(model, config), {tensor("float[1000000] {1e-30}")});
    return std::ranges::count(outputs[0].tensor().values<const float>(), 0.0F);
  };
  CHECK(flushed_count(true) == 1000000);
  CHECK(flushed_count(false) == 0);
}

TEST_CASE("a size that is too large is told of the node that asks for it") {
  const char* huge = "int64[1] {36028797018963968}";
  check_refusals({
      {"g (int64[1] n) => (y) { [fill] y = ConstantOfShape(n) }", {huge}, "\"fill\" (ConstantOfShape): out of memory"},
      {"g (int64[1] n) => (y) { [fill] t = ConstantOfShape(n) y = ReduceSum(t) }",
       {huge},
       "\"fill\" (ConstantOfShape): out of memory"},
  });
}

TEST_CASE("a tensor checks how it is made and read") {
  CHECK_ERROR("needs 4 values, got 1", Tensor::from<float>({2, 2}, {1}));
  CHECK_ERROR("negative", Tensor(DType::float32, {-1}));
  CHECK_ERROR("holds float32, not int64", tensor("float {1}").values<std::int64_t>());
  CHECK_ERROR("not null", Tensor::borrow(DType::float32, {1}, nullptr));
  CHECK_ERROR("nothing, not a tensor", Value().tensor());
}

}  // namespace
}  // namespace tenon::testing
