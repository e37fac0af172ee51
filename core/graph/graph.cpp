// Names a graph's nodes in messages, and puts them in running order.
#include "core/graph/graph.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace tenon {
namespace {

/// Per value, the index of the node that makes it, or one of these two.
using Makers = std::vector<std::size_t>;
constexpr auto made_by_nothing = static_cast<std::size_t>(-1);
constexpr auto given = static_cast<std::size_t>(-2);

Makers find_makers(const Graph& graph) {
  Makers makers(graph.values.size());
  for (ValueId value = 0; value < makers.size(); ++value) {
    makers[value] = graph.type(value).constant ? given : made_by_nothing;
  }
  for (const ValueId input : graph.inputs) {
    makers[input] = given;
  }
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId output : node.outputs) {
      if (output == no_value) {
        continue;
      }
      const std::size_t earlier = std::exchange(makers[output], index);
      // Inference may find that a node's output is a constant; a file's own constants have no node.
      const bool is_inferred = earlier == given && node.definition != nullptr;
      if (earlier != made_by_nothing && !is_inferred) {
        invalid("value \"{}\" is made twice: by {} and by {}", graph.values[output].name,
                earlier == given ? "an input or initializer" : heading(graph, graph.nodes[earlier]),
                heading(graph, node));
      }
    }
  }
  return makers;
}

void require_made(const Graph& graph, const Makers& makers) {
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != no_value && makers[input] == made_by_nothing) {
        invalid("{} reads \"{}\", which nothing makes", heading(graph, node), graph.values[input].name);
      }
    }
  }
  for (const ValueId output : graph.outputs) {
    if (output != no_value && makers[output] == made_by_nothing) {
      invalid("the graph has the output \"{}\", which nothing makes", graph.values[output].name);
    }
  }
}

/// Every node that still waits does so for another such node, so a walk from any of them ends in a cycle.
[[noreturn]] void report_cycle(const Graph& graph, const Makers& makers, const std::vector<std::size_t>& waits) {
  const auto awaited_by = [&](std::size_t node) {
    const std::vector<ValueId>& inputs = graph.nodes[node].inputs;
    return *std::find_if(inputs.begin(), inputs.end(), [&](ValueId input) {
      return input != no_value && makers[input] != given && waits[makers[input]] > 0;
    });
  };
  auto start = static_cast<std::size_t>(std::max_element(waits.begin(), waits.end()) - waits.begin());
  for (std::vector<bool> is_seen(waits.size()); !is_seen[start]; start = makers[awaited_by(start)]) {
    is_seen[start] = true;
  }

  constexpr std::size_t most_named = 8;
  const ValueId first = awaited_by(start);
  std::string text = fmt::format("\"{}\"", graph.values[first].name);
  ValueId value = first;
  for (std::size_t named = 0; named < most_named; ++named) {
    value = awaited_by(makers[value]);
    text += fmt::format("{} needs \"{}\"", named == 0 ? "" : ", which", graph.values[value].name);
    if (value == first) {
      break;
    }
  }
  invalid("the graph has a cycle: {}{}", text, value == first ? "" : ", and so on");
}

}  // namespace

ValueId Graph::add_value(std::string value_name, ValueType value_type) {
  values.push_back({.name = std::move(value_name), .type = std::move(value_type)});
  return values.size() - 1;
}

std::string heading(const Graph& graph, const Node& node) {
  if (!node.name.empty()) {
    return printable(fmt::format("node \"{}\" ({})", node.name, node.op));
  }
  for (const ValueId output : node.outputs) {
    if (output != no_value && !graph.values[output].name.empty()) {
      return printable(fmt::format("the {} node that makes \"{}\"", node.op, graph.values[output].name));
    }
  }
  return printable(fmt::format("operator {}", node.op));
}

void sort_nodes(Graph& graph) {
  const Makers makers = find_makers(graph);
  require_made(graph, makers);

  const std::size_t count = graph.nodes.size();
  std::vector<std::size_t> waits(count);
  std::vector<std::vector<std::size_t>> readers(count);
  // Taking the earliest node that is ready leaves a running order as it is.
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t index = 0; index < count; ++index) {
    for (const ValueId input : graph.nodes[index].inputs) {
      if (input != no_value && makers[input] != given) {
        readers[makers[input]].push_back(index);
        ++waits[index];
      }
    }
    if (waits[index] == 0) {
      ready.push(index);
    }
  }

  std::vector<std::size_t> order;
  order.reserve(count);
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const std::size_t reader : readers[order.back()]) {
      if (--waits[reader] == 0) {
        ready.push(reader);
      }
    }
  }
  if (order.size() < count) {
    report_cycle(graph, makers, waits);
  }
  if (std::is_sorted(order.begin(), order.end())) {
    return;
  }
  std::vector<Node> sorted;
  sorted.reserve(count);
  for (const std::size_t index : order) {
    sorted.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(sorted);
}

}  // namespace tenon
