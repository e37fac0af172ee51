// Sorting a graph's nodes, and the faults that it finds.
#include "core/graph/graph.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/errors.hpp"

namespace tenon {
namespace {

/// Each text is a node: the letter of the value that it makes, then those that it reads. The input is "a".
Graph graph_of(const std::vector<std::string>& nodes) {
  Graph graph{.inputs = {0}};
  for (char name = 'a'; name <= 'z'; ++name) {
    graph.add_value({name});
  }
  for (const std::string& letters : nodes) {
    Node node{.op = "Sum", .inputs = {no_value}, .outputs = {static_cast<ValueId>(letters[0] - 'a'), no_value}};
    for (const char letter : letters.substr(1)) {
      node.inputs.push_back(static_cast<ValueId>(letter - 'a'));
    }
    graph.nodes.push_back(node);
  }
  return graph;
}

std::string order_of(const std::vector<std::string>& nodes) {
  Graph graph = graph_of(nodes);
  sort_nodes(graph);
  std::string order;
  for (const Node& node : graph.nodes) {
    order += graph.values[node.output()].name;
  }
  return order;
}

}  // namespace

TEST_CASE("sorting keeps a running order, and makes one otherwise") {
  CHECK_EQ(order_of({}), "");
  CHECK_EQ(order_of({"da", "cd", "ba", "ebcc"}), "dcbe");
  CHECK_EQ(order_of({"ebc", "cd", "da", "ba"}), "dcbe");
}

TEST_CASE("sorting names what is wrong with a graph") {
  CHECK_ERROR(R"(the Sum node that makes "b" reads "q", which nothing makes)", order_of({"bq"}));
  CHECK_ERROR(R"(value "b" is made twice)", order_of({"ba", "ba"}));
  CHECK_ERROR(R"(value "a" is made twice: by an input or initializer)", order_of({"a"}));
  CHECK_ERROR(R"(cycle: "b" needs "b")", order_of({"bb"}));
  CHECK_ERROR(R"(cycle: "c" needs "b", which needs "c")", order_of({"db", "bac", "cb"}));

  Graph graph = graph_of({"ba"});
  graph.outputs = {2};
  CHECK_ERROR(R"(the output "c", which nothing makes)", sort_nodes(graph));
}

TEST_CASE("a long chain sorts from back to front, and a long cycle is told briefly") {
  constexpr ValueId length = 100'000;
  Graph graph{.values = std::vector<GraphValue>(length + 1), .inputs = {0}};
  for (ValueId value = length; value > 0; --value) {
    graph.nodes.push_back({.inputs = {value - 1}, .outputs = {value}});
  }
  sort_nodes(graph);
  CHECK(std::is_sorted(graph.nodes.begin(), graph.nodes.end(),
                       [](const Node& left, const Node& right) { return left.output() < right.output(); }));

  graph.nodes.front().inputs = {length};
  CHECK_ERROR(", and so on", sort_nodes(graph));
}

}  // namespace tenon
