// What a run copies, frees and counts against the memory limit.
#include <array>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Program load_within(std::size_t bytes, const std::string& model) {
  Config config = config_for();
  config.limits.memory_bytes = bytes;
  return load(model, config);
}

TEST_CASE("a Loop frees the strings of earlier iterations, and keeps those that are still read") {
  const Program program = load_within(1 << 20, R"(g (int64 n, string[1] x, string[1] empty) => (kept, last, rows) {
    kept, last, rows = Loop(n, , empty, empty) <body = b(i, c, a, z) => (c, w, v, row) <int64 five = {5}> {
      v = StringConcat(x, x)
      row = Cast<to = 8>(i)
      now = Equal(i, five)
      text = StringConcat(x, row)
      w = Where(now, text, a)
    }>
  })");
  const std::string x(1000, 'x');
  const std::vector<Value> outputs =
      run(program, {tensor("int64 {2000}"), Tensor::from_strings({1}, {x}), Tensor::from_strings({1}, {""})});
  CHECK(outputs[0].tensor().string(0) == x + "5");
  CHECK(outputs[1].tensor().string(0) == x + x);
  for (const int row : {0, 7, 1000, 1999}) {
    CHECK(outputs[2].tensor().string(row) == std::to_string(row));
  }
}

TEST_CASE("the memory limit counts the copies that results need") {
  const Program repeat = load_within(100'000, R"(g (int64 n, float[1000] x) => (y) {
    empty = SequenceEmpty()
    y = Loop(n, , empty) <body = b(i, c, v) => (c, w) { w = SequenceInsert(v, x) }>
  })");
  const Tensor x = tensor("float[1000] {1}");
  const std::vector<Tensor> few = run(repeat, {tensor("int64 {2}"), x})[0].sequence();
  CHECK((few[0].data() != few[1].data() && few[0].data() != x.data() && few[1].data() != x.data()));
  CHECK_ERROR("limits.memory_bytes", run(repeat, {tensor("int64 {30}"), x}));

  const Program expand = load_within(100'000, "g (string x, int64[1] n) => (y) { y = Expand(x, n) }");
  CHECK_ERROR("limits.memory_bytes",
              run(expand, {Tensor::from_strings({}, {std::string(1000, 'x')}), tensor("int64[1] {200}")}));
}

TEST_CASE("a Loop passes an unchanged value on with no copy") {
  for (const std::string nodes : {"w = Identity(v)", "u = Unsqueeze(v, axes) w = Squeeze(u, axes)"}) {
    CAPTURE(nodes);
    // The limit has room for the result alone.
    const Program program = load_within(60'000,
                                        "g (int64 n, float[10000] x) => (y) <int64[1] axes = {0}> {"
                                        " y = Loop(n, , x) <body = b(i, c, v) => (c, w) {" +
                                            nodes + "}> }");
    const Tensor x = random_tensor(DType::float32, {10'000}, 1);
    const Value y = run(program, {tensor("int64 {5}"), x})[0];
    CHECK(difference(y, x) == "");
    CHECK(y.tensor().data() != x.data());
  }
}

TEST_CASE("a tensor given for an output is refused wherever it overlaps another") {
  Context context = load("g (float[2] x) => (a, b) { a = Neg(x) b = Abs(x) }").make_context();
  std::array<float, 6> memory{};
  const auto run_at = [&](int x, int a, int b) {
    const auto at = [&](int first) { return Value(Tensor::borrow(DType::float32, {2}, &memory[first])); };
    std::vector<Value> outputs{at(a), at(b)};
    context.run(std::vector{at(x)}, outputs);
  };
  CHECK(error_of([&] { run_at(2, 4, 0); }) == no_error);
  CHECK_ERROR(R"(output "a" shares)", run_at(1, 0, 4));
  CHECK_ERROR(R"(output "a" shares)", run_at(0, 1, 4));
  CHECK_ERROR(R"(output "b" shares)", run_at(4, 1, 0));
}

TEST_CASE("any byte but zero is a true bool, and the caller's bytes stay as they are") {
  std::array<std::uint8_t, 3> bytes{255, 0, 2};
  const Tensor mask = Tensor::borrow(DType::boolean, {3}, bytes.data());
  const Program program = load(R"(g (bool[3] m, seq(bool[3]) s) => (a, b) <int64 first = {0}> {
    a = Cast<to = 1>(m) e = SequenceAt(s, first) b = Cast<to = 1>(e) })");
  for (const Value& output : run(program, {mask, std::vector{mask}})) {
    CHECK(difference(output, tensor("float[3] {1, 0, 1}")) == "");
  }
  CHECK(bytes == std::array<std::uint8_t, 3>{255, 0, 2});
}

}  // namespace
}  // namespace tenon::testing
