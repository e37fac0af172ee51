// Importing subgraphs, whose captured values become inputs.
#include <string>

#include "tests/onnx/imported.hpp"

namespace tenon::testing {
namespace {

const Graph& subgraph(const Node& node, const char* name) {
  for (const Subgraph& each : node.subgraphs) {
    if (each.name == name) {
      return *each.graph;
    }
  }
  throw Error(Status::failed, std::string("no subgraph ") + name);
}

TEST_CASE("both branches take all that either captures, constants too, and the node runs after their makers") {
  const Graph graph = imported(R"(g (bool c, float[2] x) => (y) <float[2] w = {1, 2}> {
    y = If(c) <then_branch = a () => (p) { p = Add(t, w) }, else_branch = b () => (x) {}>
    t = Relu(x)
  })");
  CHECK(listing(graph) == "t = Relu(x); y = If(c, w, x, t)");
  const Node& node = graph.nodes[1];
  CHECK(node.captured_count == 3);
  CHECK_FALSE(node.attributes.has("then_branch"));
  for (const Subgraph& branch : node.subgraphs) {
    CHECK(names(*branch.graph, branch.graph->inputs) == "w, x, t");
    CHECK(branch.graph->type(branch.graph->inputs[0]).constant == nullptr);
  }
  CHECK(subgraph(node, "else_branch").outputs[0] == subgraph(node, "else_branch").inputs[1]);
}

TEST_CASE("a value is captured through each level, after the subgraph's own inputs") {
  const Graph graph = imported(R"(g (int64 n, float[2] x, float[2] far) => (y) {
    y = Loop(n, "", x) <body = step (i, more, v) => (more, next) {
      next = If(more) <then_branch = a () => (p) { p = Add(v, far) }, else_branch = b () => (v) {}>
    }>
  })");
  CHECK(listing(graph) == "y = Loop(n, -, x, far)");
  const Graph& body = subgraph(graph.nodes[0], "body");
  CHECK(names(body, body.inputs) == "i, more, v, far");
  CHECK(listing(body) == "next = If(more, v, far)");
}

TEST_CASE("an inner name hides an outer one, and a body's weight is no input") {
  const Graph graph = imported(R"(g (int64 n, float[1] x) => (y) {
    y = Loop(n, "", x) <body = step (i, more, x, float[1] w = {3}) => (more, y) { y = Add(x, w) }>
  })");
  CHECK(graph.nodes[0].captured_count == 0);
  const Graph& body = subgraph(graph.nodes[0], "body");
  CHECK(names(body, body.inputs) == "i, more, x");
}

TEST_CASE("a fault in a subgraph says where it is, and a branch cannot see into its sibling") {
  CHECK_ERROR(R"(node "pick" (If): subgraph "then_branch": the Neg node that makes "p": input "q")",
              imported(R"(g (bool c, float[1] x) => (y) {
    [pick] y = If(c) <then_branch = a () => (p) { p = Neg(q) }, else_branch = b () => (q) { q = Relu(x) }>
  })"));
}

TEST_CASE("nesting is bounded") {
  const auto nest = [](int depth) {
    std::string nodes = "y = Relu(x)";
    for (int level = 0; level < depth; ++level) {
      nodes = "y = If(c) <then_branch = a () => (y) {" + nodes + "}, else_branch = b () => (x) {}>";
    }
    return "g (bool c, float[1] x) => (y) {" + nodes + "}";
  };
  CHECK(imported(nest(64)).nodes.size() == 1);
  CHECK_ERROR("limit of 64", imported(nest(65)));
  CHECK_ERROR("limit of 64", imported(nest(80)));
}

}  // namespace
}  // namespace tenon::testing
