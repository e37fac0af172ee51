// Inlining a model's own functions.
#include <fmt/format.h>

#include <set>
#include <string>

#include "tests/onnx/imported.hpp"

namespace tenon::testing {
namespace {

const std::string head = R"(<ir_version: 10, opset_import: ["": 21, "local": 1]> )";
const std::string local = R"( <domain: "local", opset_import: ["": 14, "local": 1]> )";

TEST_CASE("attributes pass through nested calls, over defaults, and one with no value is left out") {
  const Graph graph = imported(head + R"(g (float[1] x) => (a, b, c) {
    a = local.Outer <slope = 3.0> (x)
    b = local.Outer(x)
    c = local.Bare(x)
  })" + local + "Outer <slope> (x) => (y) { y = local.Inner <k: float = @slope> (x) }" +
                               local + "Inner <k: float = 0.5> (x) => (y) { y = Elu <alpha: float = @k> (x) }" + local +
                               "Bare <k> (x) => (y) { y = Elu <alpha: float = @k> (x) }");
  REQUIRE(listing(graph) == "a = Elu(x); b = Elu(x); c = Elu(x)");
  CHECK(graph.nodes[0].attributes.number("alpha") == 3.0F);
  CHECK(graph.nodes[1].attributes.number("alpha") == 0.5F);
  CHECK_FALSE(graph.nodes[2].attributes.has("alpha"));
  CHECK(graph.nodes[0].opset == 14);
}

TEST_CASE("inner names are the call's own, and clash with none of the file's") {
  const Graph graph = imported(head + R"(g (float[1] x) => (y) {
    a = local.F(x)
    b = local.F(a)
    [named] "F/t" = local.F(b)
    y = Neg("F/t")
  })" + local + "F (x) => (y) { y = Neg(t) t = Relu(x) }");
  std::set<std::string> seen;
  for (const GraphValue& value : graph.values) {
    CHECK(seen.insert(value.name).second);
  }
  CHECK(listing(graph) ==
        "F/t_1 = Relu(x); a = Neg(F/t_1); F/t_2 = Relu(a); b = Neg(F/t_2); named/t = Relu(b); F/t = Neg(named/t); "
        "y = Neg(F/t)");
  CHECK(graph.nodes[4].name == "named/Relu");
}

TEST_CASE("a call may omit operands, and a function may return an input or one value twice") {
  const Graph graph = imported(head + R"(g (float[1] x) => (same, one, two) { "", same, one, two = local.F(x) })" +
                               local + "F (x, low) => (t, x, y, y) { t = Clip(x, low) y = Neg(t) }");
  CHECK(listing(graph) == "same = Identity(x); F/t = Clip(x, -); one = Neg(F/t); two = Identity(one)");
}

TEST_CASE("overloads are told apart, and a defined operator wins over a function") {
  const Graph graph = imported(head + R"(g (float[1] x) => (a, b, c) { a = local.F(x) b = local.F:other(x) c = Abs(x) }
    <domain: "local", overload: "other", opset_import: ["": 14]> F (x) => (y) { y = Neg(x) }
    <domain: "", opset_import: ["": 14]> Abs (x) => (y) { y = Neg(x) })" +
                               local + "F (x) => (y) { y = Relu(x) }");
  CHECK(listing(graph) == "a = Relu(x); b = Neg(x); c = Abs(x)");
}

TEST_CASE("a graph that is passed to a function reads the caller's names") {
  const Graph graph = imported(head + R"(g (bool c, float[1] x, float[1] other) => (y) {
    y = local.F <branch = a () => (p) { p = Neg(x) }> (c, other)
  })" + local + "F <branch> (c, x) => (y) { y = If(c) <then_branch: graph = @branch, else_branch = b () => (x) {}> }");
  REQUIRE(listing(graph) == "y = If(c, x, other)");
  const Graph& otherwise = *graph.nodes[0].subgraphs[0].graph;
  CHECK(names(otherwise, otherwise.outputs) == "other");
  CHECK(listing(*graph.nodes[0].subgraphs[1].graph) == "p = Neg(x)");
}

TEST_CASE("faulty functions are refused") {
  const std::string call = head + "g (float[1] x, float[1] outer) => (y) { y = local.F(x) }" + local;
  CHECK_ERROR("is recursive",
              imported(call + "F (x) => (y) { y = local.G(x) }" + local + "G (x) => (y) { y = local.F(x) }"));
  CHECK_ERROR("the function has 0 inputs", imported(call + "F () => (y) { y = Constant <value_int = 1> () }"));
  CHECK_ERROR("makes its output \"y\"", imported(call + "F (x) => (y) { t = Relu(x) }"));
  CHECK_ERROR("input \"outer\" is not made", imported(call + "F (x) => (y) { y = Add(x, outer) }"));
  CHECK_ERROR("Mystery of domain local", imported(call + "F (x) => (y) { y = local.Mystery(x) }"));
  CHECK_ERROR("defined twice", imported(call + "F (x) => (y) { y = Neg(x) }" + local + "F (x) => (y) { y = Abs(x) }"));
}

TEST_CASE("functions that double at each level are refused before they are inlined") {
  std::string text = head + "g (float[1] x) => (y) { y = local.F40(x) }" + local + "F0 (x) => (y) { y = Neg(x) }";
  for (int level = 1; level <= 40; ++level) {
    text += local + fmt::format("F{0} (x) => (y) {{ t = local.F{1}(x) y = local.F{1}(t) }}", level, level - 1);
  }
  CHECK_ERROR("too many nodes, past the limit of 5000000", imported(text));
}

}  // namespace
}  // namespace tenon::testing
