#include "core/isolation/remote_operators.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/isolation/region.hpp"

namespace tenon {
namespace {

/// Far more than a node has, so that the worker cannot have the app count up to anything it likes.
constexpr std::size_t most_outputs_of_a_part = std::size_t{1} << 16U;

void keep_requirement(const Requirement& requirement, Rule& rule) {
  const std::vector<Dim>& sizes = requirement.sizes;
  try {
    switch (sizes.size()) {
      case 1: return rule.require(requirement.condition, requirement.text, {sizes[0]});
      case 2: return rule.require(requirement.condition, requirement.text, {sizes[0], sizes[1]});
      default: MessageReader::refuse("a requirement is not one that a plugin's rule can make");
    }
  } catch (const fmt::format_error&) {
    MessageReader::refuse("a requirement has a text that does not suit it");
  }
}

void infer_remotely(const Definition& schema, Worker& worker, Rule& rule) {
  Graph graph;
  Node& node = graph.nodes.emplace_back(
      Node{.domain = schema.domain, .op = schema.name, .attributes = rule.attributes(), .definition = &schema});
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    node.inputs.push_back(rule.has_input(input) ? graph.add_value({}, rule.type(input)) : no_value);
  }
  node.outputs.resize(rule.output_count(), no_value);

  std::map<std::uint32_t, Dim> sizes;
  for_each_symbol(graph, [&](const Symbol& symbol) { sizes.try_emplace(symbol.id, symbol); });
  MessageReader answer = worker.ask(protocol::Kind::infer, graph);
  answer.symbols = [&](const Symbol& symbol) {
    const auto known = sizes.find(symbol.id);
    return known != sizes.end() ? known->second : sizes[symbol.id] = rule.unknown(symbol.range.high);
  };
  auto inferred = answer.next<protocol::Inferred>();
  for (const Requirement& requirement : inferred.requirements) {
    keep_requirement(requirement, rule);
  }
  for (std::size_t position = 0; position < inferred.outputs.size(); ++position) {
    auto& [dtype, shape] = inferred.outputs[position];
    rule.set_dtype(position, dtype);
    if (shape) {
      for (const Dim& size : *shape) {
        rule.require_at_least("a size that the rule gives", size, 0);
      }
      rule.set_shape(position, std::move(*shape));
    }
  }
  if (inferred.cannot_tell) {
    throw CannotTell();
  }
}

std::vector<ValueId> decompose_remotely(const Definition& schema, Worker& worker, Builder& builder, const Node& whole) {
  Graph graph;
  // By the worker's number for it.
  std::vector<ValueId> values;
  Node& node = graph.nodes.emplace_back(
      Node{.name = whole.name, .domain = whole.domain, .op = whole.op, .attributes = whole.attributes});
  node.definition = &schema;
  for (const ValueId input : whole.inputs) {
    node.inputs.push_back(input != no_value ? graph.add_value({}, builder.type(input)) : no_value);
    values.resize(graph.values.size(), input);
  }
  for (const ValueId output : whole.outputs) {
    node.outputs.push_back(output != no_value ? graph.add_value() : no_value);
    values.resize(graph.values.size(), no_value);
  }

  auto parts = worker.ask(protocol::Kind::decompose, graph).next<protocol::Decomposed>();
  if (parts.cannot_tell) {
    throw CannotTell();
  }
  const auto translated = [&](std::vector<ValueId> numbers) {
    for (ValueId& number : numbers) {
      if (number != no_value && number >= values.size()) {
        MessageReader::refuse("a decomposition reads a value that it has not made");
      }
      number = number != no_value ? values[number] : no_value;
    }
    return numbers;
  };
  for (protocol::Decomposed::Step& step : parts.steps) {
    if (step.constant) {
      values.push_back(builder.constant(step.constant));
    } else if (step.output_count <= most_outputs_of_a_part) {
      Node part{.domain = step.domain, .op = step.op, .opset = step.opset, .inputs = translated(step.inputs)};
      part.attributes = std::move(step.attributes);
      std::ranges::copy(builder.add(std::move(part), step.output_count), std::back_inserter(values));
    } else {
      MessageReader::refuse("a node has too many outputs");
    }
  }
  return translated(parts.results);
}

}  // namespace

Definition remote_definition(const protocol::Schema& schema, Worker& worker) {
  Definition definition{.domain = schema.domain,
                        .name = schema.name,
                        .since_version = schema.since_version,
                        .revision = schema.since_version,
                        .plugin = worker.identity().name,
                        .form = schema.form};
  definition.signature = Signature::parse(schema.signature);
  definition.is_data_dependent = schema.is_data_dependent;
  definition.is_random = schema.is_random;
  definition.is_stateful = schema.is_stateful;
  for (const protocol::AttributeName& attribute : schema.attributes) {
    const Attribute* fallback = schema.defaults.find(attribute.name);
    definition.attributes.push_back({attribute.name, attribute.kind,
                                     fallback != nullptr ? std::optional(*fallback) : std::nullopt,
                                     attribute.is_required});
  }
  const auto bare = std::make_shared<const Definition>(definition);
  if (schema.has_rule) {
    definition.rule = [bare, &worker](Rule& rule) { infer_remotely(*bare, worker, rule); };
  }
  if (schema.has_decomposition) {
    definition.decomposition = [bare, &worker](Builder& builder, const Node& node) {
      return decompose_remotely(*bare, worker, builder, node);
    };
  }
  return definition;
}

}  // namespace tenon
