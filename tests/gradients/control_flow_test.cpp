// Gradients through If, Loop and Scan, and through recurrent layers of open length.
#include "tenon/trace.hpp"
#include "tests/gradients/differences.hpp"

namespace tenon::testing {
namespace {

Tensor doubles(std::vector<std::int64_t> shape, std::uint64_t seed = 1) {
  return random_tensor(DType::float64, std::move(shape), seed);
}

TEST_CASE("gradients flow through the branch that is taken") {
  const Program program = load(R"(g (double[N] x, double[N] w, bool c) => (double[] y, double[] z) {
    y, z = If(c) <then_branch = t () => (double[] a, double[] b) { a = Mul(x, w)  b = Concat <axis = 0> (a, x) },
                  else_branch = e () => (double[] p, double[] q) { p = Sin(x)  q = Identity(p) }>
  })");
  for (const char* condition : {"bool {1}", "bool {0}"}) {
    check_differences(program, {doubles({2}), doubles({2}, 2), tensor(condition)});
  }
}

TEST_CASE("gradients flow through a Loop's carried, captured and stacked values") {
  const Program program = load(R"(g (double[2] x, double[2] w, int64 n) => (double[2] y, double[] all) {
    y, count, all = Loop(n, , x, n) <body = b (int64 i, bool c, double[2] h, int64 k) => (bool d, double[2] next, int64 l, double[2] seen) {
      d = Identity(c)
      l = Add(k, i)
      step = Cast <to = 11> (l)
      scaled = Mul(h, w)
      shifted = Add(scaled, step)
      next = Sin(shifted)
      seen = Mul(next, h)
    }>
  })");
  for (const char* trips : {"int64 {3}", "int64 {0}"}) {
    check_differences(program, {doubles({2}), doubles({2}, 2), tensor(trips)});
  }
}

TEST_CASE("gradients flow through a Loop that decides when to stop, with a branch inside and a value that grows") {
  const Program program =
      load(R"(g (double[1] x, double[1] w) => (double[] y) <bool yes = {1}, int64 most = {4}, int64 one = {1}> {
    y = Loop(, yes, x) <body = b (int64 i, bool c, double[] h) => (bool d, double[] next) {
      is_second = Equal(i, one)
      more = If(is_second) <then_branch = t () => (double[] p) { p = Mul(h, w) }, else_branch = e () => (double[] q) { q = Cos(h) }>
      next = Concat <axis = 0> (h, more)
      size = Size(next)
      d = LessOrEqual(size, most)
    }>
  })");
  check_differences(program, {doubles({1}), doubles({1}, 2)}, 1);
}

TEST_CASE("gradients flow through a Scan along any axes and directions") {
  const Program program =
      load(R"(g (double[2] h, double[2, T] a, double[T, 2] b, double w) => (double[2] last, double[] y) {
    last, y = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
                             scan_output_axes = [1], scan_output_directions = [1],
      body = s (double[2] state, double[2] p, double[2] q) => (double[2] next, double[2] out) {
        mixed = Mul(state, p)
        sum = Add(mixed, q)
        next = Tanh(sum)
        out = Mul(next, w)
      }>
  })");
  const std::vector<Value> inputs{doubles({2}), doubles({2, 3}, 2), doubles({3, 2}, 3), doubles({}, 4)};
  check_differences(program, inputs);

  const Program with_gradients = differentiate(program, {{}, {"last"}});
  std::vector<Value> seeded = inputs;
  seeded.emplace_back(doubles({2}, 5));
  const Program saved = Runtime(config_for()).load_bytes(onnx_bytes(with_gradients));
  CHECK_EQ(difference(run(saved, seeded)[3], run(with_gradients, seeded)[3]), "");
}

TEST_CASE("gradients flow through recurrent layers of open length") {
  const Program lstm = load(
      R"(g (double[T, N, 1] x, double[2, 4, 1] w, double[2, 4, 1] r, int32[N] lengths) => (double[] y, double[] c) {
    y, h, c = LSTM <hidden_size = 1, direction = "bidirectional"> (x, w, r, , lengths)
  })");
  check_differences(lstm, {doubles({3, 2, 1}), doubles({2, 4, 1}, 2), doubles({2, 4, 1}, 3), tensor("int32[2] {3, 1}")},
                    1);
  const Program gru = load(R"(g (double[1, T, 2] x, double[1, 3, 2] w, double[1, 3, 1] r) => (double[] y) {
    y = GRU <hidden_size = 1, layout = 1> (x, w, r)
  })");
  check_differences(gru, {doubles({1, 2, 2}), doubles({1, 3, 2}, 2), doubles({1, 3, 1}, 3)}, 1);
}

TEST_CASE("a body that draws random numbers cannot be run again for its gradient") {
  CHECK_ERROR("would run its body again", differentiate(load(R"(g (float[2] x, bool c) => (float[2] y) {
    y = If(c) <then_branch = t () => (float[2] a) { r = RandomUniformLike(x)  a = Mul(x, r) },
               else_branch = e () => (float[2] b) { b = Neg(x) }>
  })")));
}

}  // namespace
}  // namespace tenon::testing
