#include "core/eager/deferred/trace_graph.hpp"

#include <algorithm>

#include "core/execute/handles.hpp"
#include "core/onnx/export.hpp"

namespace tenon {
namespace {

bool draws_numbers(const Node& node) {
  return node.definition->is_random || std::ranges::any_of(node.body, draws_numbers);
}

bool may_feed(const ValueType& type, const ValueInfo& input) {
  const auto may_match = [](const Dim& size, const SizeInfo& wanted) {
    return !wanted.number || size == -1 || equal(size, *wanted.number).decide() != Truth::no;
  };
  const bool may_fit = !type.shape || !input.shape || std::ranges::equal(*type.shape, *input.shape, may_match);
  return type.dtype == input.dtype && type.key_dtype == input.key_dtype && type.is_sequence == input.is_sequence &&
         may_fit;
}

std::string type_name(const ValueInfo& input) {
  ValueType type{input.dtype, std::nullopt, input.is_sequence, input.is_optional, input.key_dtype};
  if (input.shape) {
    type.shape.emplace();
    for (const SizeInfo& size : *input.shape) {
      type.shape->push_back(size.number ? Dim(*size.number)
                                        : Dim(Symbol{0, size.expression.empty() ? "?" : size.expression}));
    }
  }
  return type.to_string();
}

}  // namespace

TraceGraph::TraceGraph(const Session& session)
    : inference_{operators_of(session), symbols_, &assumptions_, config_of(session).limits} {}

Dim TraceGraph::add_size(std::string name) {
  const Dim size(Symbol{symbols_.count++, name});
  symbols_.inputs.resize(symbols_.count);
  symbols_.inputs.back() = {size, std::move(name)};
  return size;
}

ValueId TraceGraph::add_foreign_value(ValueType type) {
  for (Dim& size : type.shape ? std::span(*type.shape) : std::span<Dim>()) {
    size = size.is_constant() ? size : type.is_sequence ? Dim(-1) : symbols_.fresh({0, largest_size});
  }
  if (type.contents && !constants_of(*type.contents)) {
    type.contents.reset();
  }
  if (type.length && !type.length->is_constant()) {
    type.length.reset();
  }
  return add_value(std::move(type));
}

void TraceGraph::place(Node node) {
  NodeInferer inferer(inference_, graph_, checks_);
  inferer.place(node);
  is_random_ = is_random_ || std::ranges::any_of(inferer.take_nodes(), draws_numbers);
  graph_.nodes.push_back(std::move(node));
}

std::vector<ValueId> TraceGraph::add_node(Node node, std::size_t output_count) {
  while (node.outputs.size() < output_count) {
    node.outputs.push_back(graph_.add_value());
  }
  place(std::move(node));
  return graph_.nodes.back().outputs;
}

std::vector<ValueId> TraceGraph::add_call(const Call& call, std::vector<ValueId> inputs, std::string name) {
  return add_node({.name = std::move(name),
                   .domain = call.definition.domain,
                   .op = call.definition.name,
                   .opset = call.opset,
                   .inputs = std::move(inputs),
                   .attributes = call.attributes},
                  call.outputs.size());
}

ValueId TraceGraph::constant(const GraphValue& value) {
  const auto [entry, is_new] = constants_.try_emplace(value.type.constant.get());
  if (is_new) {
    entry->second = graph_.add_value(value.name, value.type);
  }
  return entry->second;
}

std::vector<ValueId> TraceGraph::add_run(const Program& program, std::span<const ValueId> inputs,
                                         const std::string& prefix) {
  const Model& model = *RuntimeAccess::model(program);
  // Nothing will check the model's assumptions once its nodes are among others.
  Variant variant{.makes_assumptions = false};
  for (std::size_t position = 0; position < model.inputs().size(); ++position) {
    const ValueInfo& input = model.inputs()[position];
    if (position >= inputs.size() || inputs[position] == no_value) {
      if (!input.has_default && !input.is_optional) {
        invalid("input \"{}\" ({}) is missing", input.name, type_name(input));
      }
    } else if (const ValueType& type = graph_.type(inputs[position]); !may_feed(type, input)) {
      invalid("input \"{}\" must be {}, got {}", input.name, type_name(input), type.to_string());
    } else if (input.has_default) {
      variant.overridden.insert(position);
    }
  }
  Graph source = model.source_for(variant);

  const std::size_t first_node = graph_.nodes.size();
  std::vector<ValueId> here(source.values.size(), no_value);
  const auto translate = [&](std::vector<ValueId>& values) {
    for (ValueId& value : values) {
      if (value != no_value && here[value] == no_value) {
        const GraphValue& own = source.values[value];
        here[value] = own.type.constant ? constant(own) : graph_.add_value(own.name.empty() ? "" : prefix + own.name);
      }
      value = value != no_value ? here[value] : no_value;
    }
  };
  try {
    for (std::size_t position = 0; position < source.inputs.size(); ++position) {
      const ValueInfo& input = model.inputs()[position];
      const ValueId given = position < inputs.size() ? inputs[position] : no_value;
      here[source.inputs[position]] = input.is_optional ? as_optional(given, input) : given;
    }
    for (Node& node : source.nodes) {
      translate(node.inputs);
      translate(node.outputs);
      node.name = node.name.empty() ? "" : prefix + node.name;
      place(std::move(node));
    }
  } catch (...) {
    graph_.nodes.resize(first_node);
    throw;
  }
  translate(source.outputs);
  return source.outputs;
}

ValueId TraceGraph::as_optional(ValueId value, const ValueInfo& input) {
  if (value == no_value) {
    const std::string type =
        encode_type({.dtype = input.dtype, .is_sequence = input.is_sequence, .key_dtype = input.key_dtype});
    return add_node({.op = "Optional", .attributes = {{"type", {std::vector{type}, TENON_ATTRIBUTE_TYPE}}}}, 1).front();
  }
  return graph_.type(value).is_optional ? value : add_node({.op = "Optional", .inputs = {value}}, 1).front();
}

}  // namespace tenon
