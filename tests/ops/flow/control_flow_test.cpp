// If, Loop, Scan and SequenceMap: what they compute, and what inference knows of it.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// The branches give `a` and `b`.
std::string choice(const std::string& then_nodes, const std::string& else_nodes) {
  return "y = If(c) <then_branch = t() => (a) {" + then_nodes + "}, else_branch = e() => (b) {" + else_nodes + "}>";
}

/// The nodes read `i`, `c` and `v`, and give the next `v` as `w`, which is collected too.
std::string loop(const std::string& operands, const std::string& nodes, const std::string& condition = "c") {
  return "last, all = Loop(" + operands + ") <body = b(i, c, v) => (" + condition + ", float[] w, w) {" + nodes + "}>";
}

/// A running sum.
std::string scan(const std::string& attributes, const std::string& operands = "start, x") {
  return "sum, all = Scan(" + operands + ") <num_scan_inputs = 1, " + attributes +
         " body = b(s, e) => (t, t) { t = Add(s, e) }>";
}

constexpr const char* table = "float[2, 3] {1, 2, 3, 4, 5, 6}";
constexpr const char* doubling = "last = Loop(n, , x) <body = b(i, c, v) => (c, w) { w = Concat<axis = 0>(v, v) }>";
constexpr const char* appending = R"(
    e = SequenceEmpty()
    s = Loop(n, , e) <body = b(i, c, v) => (c, w) { w = SequenceInsert(v, x) }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(s))";

}  // namespace

TEST_CASE("If runs the branch that its condition picks") {
  const std::string model = choice("a = Neg(x)", "b = Flatten<axis = 0>(x)");
  check_runs({
      {model, {"bool {1}", "float[2] {1, 2}"}, {"float[2] {-1, -2}"}},
      {model, {"bool[1] {0}", "float[2] {1, 2}"}, {"float[1, 2] {1, 2}"}},
      {choice("a = NonZero(x)", "b = Cast<to = 7>(x)") + "z = Shape(y)", {"bool {1}", table}, {"int64[2] {2, 6}"}},
  });
  check_refusals({
      {model, {"bool[2] {1}", "float {1}"}, "cond must have one element, got 2"},
      {"y = If(c) <then_branch = t() => (a) { a = Not(c) }>", {"bool {1}"}, "attribute else_branch is required"},
      {"y = If(c)", {"bool {1}"}, "attribute then_branch is required"},
      {"y = Not(c) <body = t() => (a) { a = Not(c) }>", {"bool {1}"}, "has no attribute \"body\""},
  });
}

TEST_CASE("a fault in a branch counts only if the branch is taken") {
  const std::string model = choice("a = MatMul(x, x)", "b = Neg(x)");
  check_runs({{model, {"bool {0}", "float[1, 2] {1, 2}"}, {"float[1, 2] {-1, -2}"}}});
  check_refusals({{model, {"bool {1}", "float[1, 2] {1, 2}"}, "got 2 and 1"}});
  check_faults({
      {model, {"bool {1}", "float[1, 2]"}, "in then_branch"},
      {choice("a = MatMul(x, x)", "b = MatMul(x, x)"), {"bool", "float[1, 2]"}, "got 2 and 1"},
      {choice("a = Neg(x)", "b = Shape(x)"), {"bool", "float[2]"}, "output 0 must keep one type"},
  });
}

TEST_CASE("branches are merged, unless sizes settle the condition") {
  check_types({
      {choice("a = Neg(x)", "b = Concat<axis = 0>(x, x)"), {"bool", "float[N, M]"}, {"float32[?, M]"}},
      {choice("a = Neg(x)", "b = Flatten(x)"), {"bool", "float[N]"}, {"float32[...]"}},
      {choice("a = NonZero(x)", "b = NonZero(x)"), {"bool", "float[N]"}, {"int64[1, ?]"}},
      {"d = Shape<start = 1>(x) c = Equal(d, one)" + choice("a = Squeeze(x, one)", "b = Neg(x)"),
       {"float[N, 1]", "int64[1] {1}"},
       {"float32[N]"}},
  });
}

TEST_CASE("a Loop ends at its trip count or on its condition") {
  const std::string below_five = "w = Add(v, v) five = Constant<value_float = 5.0>() d = Less(w, five)";
  check_runs({
      {loop("n, , x", "w = Add(v, x)"), {"int64 {2}", "float[1] {1}"}, {"float[1] {3}", "float[2, 1] {2, 3}"}},
      {loop("n, , x", "w = Cast<to = 1>(i)"), {"int64 {3}", "float {7}"}, {"float {2}", "float[3] {0, 1, 2}"}},
      {loop(R"("", go, x)", below_five, "d"), {"bool {1}", "float {1}"}, {"float {8}", "float[3] {2, 4, 8}"}},
      {loop("n, go, x", below_five, "d"), {"int64 {2}", "bool {1}", "float {1}"}, {"float {4}", "float[2] {2, 4}"}},
      {loop("n, , x", below_five, "d"), {"int64 {9}", "float {2}"}, {"float {8}", "float[2] {4, 8}"}},
      {loop("n, , x", below_five, "d"), {"int64 {1}", "float {1}"}, {"float {2}", "float[1] {2}"}},
      {loop(R"("", , x)", below_five, "d"), {"float {2}"}, {"float {8}", "float[2] {4, 8}"}},
      {loop("n, go, x", "w = Neg(v)"), {"int64 {5}", "bool {0}", table}, {table, "float[0, 2, 3] {}"}},
      {loop("n, , x", "w = Neg(v)"), {"int64 {-1}", table}, {table, "float[0, 2, 3] {}"}},
      {doubling, {"int64 {2}", "float[1] {5}"}, {"float[4] {5}"}},
      {appending, {"int64 {2}", "float[2] {1, 2}"}, {"float[2, 2] {1, 2, 1, 2}"}},
      {"p, q = Loop(n, , a, b) <body = g(i, c, u, v) => (c, v, u) {}>",
       {"int64 {3}", "float {1}", "float[2] {2}"},
       {"float[2] {2}", "float {1}"}},
      {"y = Loop(n, , x) <body = b(i, c, v) => (c, w) { w = MatMul(v, v) }>", {"int64 {0}", table}, {table}},
  });
  check_refusals({
      {loop("n, , x", "w = Concat<axis = 0>(v, v)"), {"int64 {2}", "float[1] {1}"}, "one shape, got [2] and [4]"},
      {loop("n, , x", "w = MatMul(v, v)"), {"int64 {1}", table}, "got 3 and 2"},
      {loop("n, , x", "w = Shape(v)"), {"int64 {1}", table}, "carried value 0 must keep one type"},
      {loop("n, , x, x", "w = Neg(v)"), {"int64 {1}", table}, "body must have 4 inputs, got 3"},
      {loop("n, , x", "w = Neg(v)", "i"), {"int64 {1}", table}, "must be a bool tensor"},
  });
}

TEST_CASE("a sequence that something else still reads is not edited in place") {
  const char* one = "seq(float {1})";
  check_runs({
      {"t = Loop(n, , s) <body = b(i, c, v) => (c, w) { w = SequenceInsert(v, x) }> u = Identity(s)",
       {"int64 {2}", one, "float {2}"},
       {"seq(float {1}, float {2}, float {2})", one}},
      {"s = SequenceConstruct(x) t = Loop(n, , s) <body = b(i, c, v) => (c, w) { w = SequenceInsert(s, x) }>",
       {"float {1}", "int64 {3}"},
       {"seq(float {1}, float {1})"}},
      {"s = SequenceConstruct(x) p, q = Loop(n, , s, s) <body = b(i, c, u, v) => (c, w, u) { w = SequenceInsert(u, x) "
       "}>",
       {"float {1}", "int64 {2}"},
       {"seq(float {1}, float {1}, float {1})", "seq(float {1}, float {1})"}},
      {"s = SequenceConstruct(x) " + choice("a = SequenceErase(s)", "b = Identity(s)") + " z = SequenceLength(s)",
       {"float {1}", "bool {1}"},
       {"seq()", "int64 {1}"}},
  });
}

TEST_CASE("carried shapes reach a fixed point") {
  check_types({
      {loop("n, go, x", "w = Neg(v)"), {"int64", "bool", "float[N, 2]"}, {"float32[N, 2]", "float32[?, N, 2]"}},
      {"n = Size(x) " + loop("n, go, x", "w = Neg(v)"), {"float[N]", "bool {1}"}, {"float32[N]", "float32[N, N]"}},
      {loop("n, , x", "w = Neg(v) d = IsNaN(v)", "d"), {"int64 {3}", "float"}, {"float32[]", "float32[?]"}},
      {doubling, {"int64", "float[N, M]"}, {"float32[?, M]"}},
      {loop("n, , x", "w = Transpose(v)"), {"int64 {3}", "float[N, 2]"}, {"float32[?, ?]", "float32[3, ?, ?]"}},
      {loop("n, , x", "w = Flatten(v)"), {"int64", "float[N]"}, {"float32[...]", "float32[?, ?, ?]"}},
      {appending, {"int64", "float[N]"}, {"float32[?, N]"}},
  });
}

TEST_CASE("deeply nested loops are inferred at a bounded cost") {
  constexpr int depth = 14;
  std::string nodes = "w0 = Concat<axis = 0>(v0, v0)";
  for (int level = 1; level <= depth; ++level) {
    const std::string outer = std::to_string(level);
    const std::string inner = std::to_string(level - 1);
    nodes = "w" + outer + " = Loop(n, , v" + outer + ") <body = b(i" + inner + ", c" + inner + ", v" + inner +
            ") => (c" + inner + ", w" + inner + ") {" + nodes + "}>";
  }
  check_runs({{nodes, {"int64 {1}", "float[1] {3}"}, {"float[2] {3}"}}});
}

TEST_CASE("Scan walks any axis in either direction") {
  check_runs({
      {scan(""), {"float[3] {0}", table}, {"float[3] {5, 7, 9}", "float[2, 3] {1, 2, 3, 5, 7, 9}"}},
      {scan("scan_input_axes = [-1], scan_output_axes = [1],"),
       {"float[2] {0}", table},
       {"float[2] {6, 15}", "float[2, 3] {1, 3, 6, 4, 9, 15}"}},
      {scan("scan_input_directions = [1],"), {"float {0}", "float[3] {1, 2, 3}"}, {"float {6}", "float[3] {3, 5, 6}"}},
      {scan("scan_output_directions = [1],"), {"float {0}", "float[3] {1, 2, 3}"}, {"float {6}", "float[3] {6, 3, 1}"}},
      {"y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [-1], body = b(e) => (t) { t = Neg(e) }>",
       {"float[0, 2] {}"},
       {"float[2, 0] {}"}},
  });
  check_refusals({
      {scan("scan_input_axes = [2],"), {"float[3] {0}", table}, "scan axis 2 is out of range for rank 2"},
      {scan("scan_input_directions = [0, 1],"), {"float[3] {0}", table}, "must have 1 values, got 2"},
      {"y = Scan(a, b) <num_scan_inputs = 2, body = g(p, q) => (r) { r = Add(p, q) }>",
       {"float[2] {1}", "float[3] {1}"},
       "scan lengths must match, got 2 and 3"},
      {"y = Scan(a) <num_scan_inputs = 2, body = g(p) => (p) {}>", {"float[2] {1}"}, "must be from 1 to 1, got 2"},
  });
  check_types({{scan("scan_output_axes = [1],"), {"float[M]", "float[N, M]"}, {"float32[M]", "float32[M, N]"}}});
}

TEST_CASE("the Scan of opset 8 has a batch axis, and pads each item past its length") {
  const std::string with_lengths = scan("directions = [1],", "lengths, start, x");
  check_runs({
      {scan("", R"("", start, x)"),
       {"float[2] {0}", table},
       {"float[2] {6, 15}", "float[2, 3] {1, 3, 6, 4, 9, 15}"},
       8},
      {with_lengths,
       {"int64[2] {0, 2}", "float[2] {1}", table},
       {"float[2] {1, 10}", "float[2, 3] {0, 0, 0, 6, 10, 0}"},
       8},
      {with_lengths, {"int64[2] {0}", "float[2] {1}", table}, {"float[2] {1}", "float[2, 3] {0}"}, 8},
  });
  check_refusals({{with_lengths, {"int64[2] {1, 4}", "float[2] {1}", table}, "must be from 0 to 3, got 4", 8}});
}

TEST_CASE("SequenceMap applies its body to each position") {
  const std::string sum = "t = SequenceMap(s, other) <body = b(p, q) => (r) { r = Add(p, q) }>";
  constexpr const char* pair = "seq(float[1] {1}, float[2] {2, 3})";
  check_runs({
      {sum, {pair, "float {10}"}, {"seq(float[1] {11}, float[2] {12, 13})"}},
      {sum, {pair, pair}, {"seq(float[1] {2}, float[2] {4, 6})"}},
      {sum, {"seq()", "float {10}"}, {"seq()"}},
  });
  check_refusals({{sum, {pair, "seq(float {1})"}, "the lengths of the sequences must match, got 2 and 1"}});
  check_types({{sum, {"seq(float[?, 3])", "float[3]"}, {"sequence<float32[?, 3]>"}}});
}

TEST_CASE("one Program serves changing trip counts and sizes") {
  const Program program = load("g (int64 n, float[N] x) => (last) {" + std::string(doubling) + "}");
  for (const std::int64_t trips : {3, 0, 1, 3}) {
    const Tensor start = tensor("float[" + std::to_string(trips + 1) + "] {2}");
    const Tensor expected = tensor("float[" + std::to_string((trips + 1) << trips) + "] {2}");
    CHECK_EQ(difference(run(program, {Tensor::from<std::int64_t>({}, {trips}), start}).at(0), expected), "");
  }
}

}  // namespace tenon::testing
