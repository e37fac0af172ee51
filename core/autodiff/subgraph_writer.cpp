#include "core/autodiff/subgraph_writer.hpp"

#include <algorithm>

#include "core/ops/math/shaping.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

Graph untyped_graph(Graph graph, const OpRegistry& registry) {
  for (GraphValue& value : graph.values) {
    value.defining_axes.clear();
    value.type = value.type.constant ? value.type : ValueType();
  }
  for (const ValueId input : graph.inputs) {
    graph.values[input].type = {};
  }
  for (Node& node : graph.nodes) {
    for (const ValueId output : present(node.outputs)) {
      graph.values[output].type = {};
    }
    node = untyped(std::move(node), registry);
  }
  graph.checks.clear();
  return graph;
}

/// The element type and the rank, which a file must state for the inputs and outputs of a body.
std::shared_ptr<const DeclaredType> outline_of(const ValueType& type) {
  auto declared = std::make_shared<DeclaredType>(type.dtype);
  declared->is_sequence = type.is_sequence;
  if (type.shape && !type.is_sequence) {
    declared->shape.emplace(type.shape->size());
  }
  return declared;
}

}  // namespace

Node untyped(Node node, const OpRegistry& registry) {
  for (Subgraph& subgraph : node.subgraphs) {
    // One with a fault was never typed.
    if (!std::exchange(subgraph.fault, std::nullopt)) {
      subgraph.graph = std::make_shared<Graph>(untyped_graph(*subgraph.graph, registry));
    }
  }
  const std::int64_t opset = upgraded_opset(node, registry);
  return {.name = std::move(node.name),
          .domain = std::move(node.domain),
          .op = std::move(node.op),
          .opset = opset,
          .inputs = std::move(node.inputs),
          .outputs = std::move(node.outputs),
          .attributes = std::move(node.attributes),
          .subgraphs = std::move(node.subgraphs),
          .captured_count = node.captured_count,
          .origins = std::move(node.origins)};
}

ValueId SubgraphWriter::add_input(ValueType type) {
  const std::shared_ptr<const DeclaredType> declared = outline_of(type);
  const ValueId input = graph_.inputs.emplace_back(graph_.add_value({}, std::move(type)));
  graph_.values[input].declared = declared;
  return input;
}

void SubgraphWriter::keep_new_nodes() { std::ranges::move(inferer_.take_nodes(), std::back_inserter(graph_.nodes)); }

std::vector<ValueId> SubgraphWriter::replay(const Graph& typed, std::span<const ValueId> inputs) {
  keep_new_nodes();
  Graph source = untyped_graph(typed, inference_.registry);
  std::vector<ValueId> here(source.values.size(), no_value);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    here[source.inputs[position]] = inputs[position];
  }
  const auto translate = [&](std::vector<ValueId>& values) {
    for (ValueId& value : values) {
      if (value != no_value && here[value] == no_value) {
        here[value] = graph_.add_value({}, source.type(value));
      }
      value = value != no_value ? here[value] : no_value;
    }
  };
  for (Node& node : source.nodes) {
    translate(node.inputs);
    translate(node.outputs);
    inferer_.place(std::move(node));
  }
  replayed_ = inferer_.take_nodes();
  graph_.nodes.insert(graph_.nodes.end(), replayed_.begin(), replayed_.end());
  translate(source.outputs);
  return source.outputs;
}

std::vector<ValueId> SubgraphWriter::differentiate(std::span<const ValueId> sources, std::vector<Seed> seeds) {
  // Outside, a result's sizes may have other symbols than they have in here.
  for (Seed& seed : seeds) {
    seed.gradient = math::shaped_like({inferer_, seed.gradient}, {inferer_, seed.result}).id();
  }
  keep_new_nodes();
  BackwardNodes backward = apply_chain_rule(inference_, graph_, replayed_, sources, seeds);
  std::ranges::move(backward.nodes, std::back_inserter(graph_.nodes));
  return backward.gradients;
}

Subgraph SubgraphWriter::finish(std::string name, std::span<const ValueId> outputs) {
  // In a file, each output must be a node's own.
  for (const ValueId output : outputs) {
    const ValueId result = graph_.outputs.emplace_back(inferer_.op("Identity", {output}));
    graph_.values[result].declared = outline_of(graph_.type(result));
  }
  keep_new_nodes();
  keep_needed(graph_.nodes, graph_.outputs, graph_.values.size());
  graph_.name = name;
  return {std::move(name), std::make_shared<Graph>(untyped_graph(std::move(graph_), inference_.registry))};
}

}  // namespace tenon
