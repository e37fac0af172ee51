#include "core/infer/node_inferer.hpp"

#include <algorithm>

#include "core/graph/limit_checks.hpp"
#include "core/infer/subgraphs.hpp"
#include "core/infer/validate.hpp"
#include "core/ops/app_operators.hpp"

namespace tenon {
namespace {

/// Far deeper than any model needs. It stops a plugin's decomposition that leads back to itself.
constexpr int deepest_decomposition = 32;

/// A fault that already names its node, and so passes unchanged through the nodes around it.
struct PlacedFault : Error {
  explicit PlacedFault(const Error& fault) : Error(fault) {}
};

template <typename Sizes>
bool mentions_symbol_from(const Sizes& sizes, std::uint32_t first) {
  bool found = false;
  sizes.for_each_symbol([&](const Symbol& symbol) { found = found || symbol.id >= first; });
  return found;
}

/// Whether a rule could learn more from the inputs of a call than it can from these.
bool has_unknown_input(const Definition& definition, std::span<const ValueType* const> inputs) {
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const ValueType* input = inputs[position];
    if (input == nullptr) {
      continue;
    }
    const bool lacks_values = !input->contents && !input->constant;
    if (!input->shape || (lacks_values && definition.signature.input(position)->is_read_by_rule)) {
      return true;
    }
  }
  return false;
}

const Definition& definition_of(const OpRegistry& registry, const Node& node) {
  // An app may have defined the operator anew since the node was made.
  if (is_replaceable(node.definition) && node.definition->name == node.op && node.definition->domain == node.domain) {
    return *node.definition;
  }
  const Definition* definition = registry.find(node.domain, node.op, node.opset);
  if (definition == nullptr) {
    unsupported("no operator {} is defined in the domain \"{}\"", node.op,
                node.domain.empty() ? "ai.onnx" : node.domain);
  }
  return *definition;
}

/// What reports call a node of the file: its name, or else that of its first output.
std::string label_of(const Graph& graph, const Node& node) {
  for (const ValueId output : node.name.empty() ? std::span(node.outputs) : std::span<const ValueId>()) {
    if (output != no_value) {
      return graph.values[output].name;
    }
  }
  return node.name;
}

}  // namespace

void NodeInferer::place(Node node) {
  if (node.origins.empty()) {
    node.origins.push_back(label_of(graph_, node));
  }
  try {
    try {
      upgrade(node);
      type_outputs(node);
    } catch (const CannotTell&) {
      unsupported("this form of the operator needs to know the rank or the values of its inputs at load");
    }
  } catch (const PlacedFault&) {
    throw;
  } catch (const Error& reason) {
    throw PlacedFault(fault_at(site_of(graph_, node), reason));
  }
}

void NodeInferer::upgrade(Node& node) {
  node.definition = &definition_of(inference_.registry, node);
  for (const Upgrade& step : node.definition->upgrades) {
    if (node.opset != 0 && node.opset < step.before) {
      NodeInferer preamble(inference_, graph_, checks_);
      preamble.take_place_of(std::array<const Node*, 1>{&node});
      step.apply(preamble, node);
      std::ranges::move(preamble.nodes_, std::back_inserter(nodes_));
    }
  }
  while (node.captured_count == 0 && !node.inputs.empty() && node.inputs.back() == no_value) {
    node.inputs.pop_back();
  }
  // Kernels can count on every output that the signature requires.
  for (std::size_t position = 0; position < node.outputs.size(); ++position) {
    const Operand* operand = node.definition->signature.output(position);
    if (node.outputs[position] == no_value && operand != nullptr && (!operand->is_optional || operand->is_variadic)) {
      node.outputs[position] = graph_.add_value();
    }
  }
}

void NodeInferer::type_outputs(Node& node) {
  const Definition& definition = *node.definition;
  validate_attributes(definition, node.attributes);
  const std::vector<const ValueType*> inputs = input_types(graph_, node);
  RuleResult result;
  result.outputs =
      validate_operands(definition, std::span(inputs).first(inputs.size() - node.captured_count), node.outputs.size());

  const bool is_lowered = definition.execution == Execution::lowered;
  if (!is_lowered && (definition.rule || !definition.decomposition)) {
    apply_rule(node, inputs, std::move(result));
    node.revision = definition.revision_for(*this, node);
    nodes_.push_back(std::move(node));
    return;
  }
  std::vector<Node> body = decompose(inference_, graph_, checks_, node, false, depth_ + 1);
  // With no rule of its own, the node can stay whole only if its sizes need no rule to run again.
  if (is_lowered || std::ranges::any_of(body, &Node::is_open)) {
    std::ranges::move(body, std::back_inserter(nodes_));
  } else {
    node.body = std::move(body);
    node.revision = definition.revision_for(*this, node);
    nodes_.push_back(std::move(node));
  }
}

void NodeInferer::apply_rule(Node& node, std::span<const ValueType* const> inputs, RuleResult result) {
  const Definition& definition = *node.definition;
  const std::uint32_t first_new_symbol = inference_.symbols.count;
  try {
    if (!node.subgraphs.empty()) {
      infer_subgraphs(inference_, node, inputs, result);
    } else if (definition.rule) {
      Rule rule(inputs, node.attributes, *this, result);
      definition.rule(rule);
    }
  } catch (const CannotTell&) {
    result.is_open = true;
  }
  validate_results(definition, node, result.outputs);
  node.is_open = result.is_open || definition.is_data_dependent || definition.execution == Execution::core ||
                 has_unknown_input(definition, inputs);

  std::shared_ptr<Site> site;
  for (Requirement& requirement : result.requirements) {
    // One that rests on this node's own unknowns is checked when the rule runs again.
    if (!checks_.has(requirement.condition) && !mentions_symbol_from(requirement.condition, first_new_symbol)) {
      site = site ? site : std::make_shared<Site>(site_of(graph_, node, inputs));
      site->input_dimensions = inference_.symbols.input_dimensions;
      checks_.add({std::move(requirement), site});
    }
  }
  node.facts = std::move(result.facts);
  if (definition.execution == Execution::view && inputs[0]->constant && !node.is_open && result.outputs[0].shape) {
    if (std::optional<Integers> sizes = constants_of(*result.outputs[0].shape)) {
      result.outputs[0] = ValueType::of(inputs[0]->constant->reshaped(std::move(*sizes)));
    }
  }
  store_outputs(node, std::move(result.outputs), first_new_symbol);
}

void NodeInferer::store_outputs(Node& node, std::vector<ValueType> outputs, std::uint32_t first_new_symbol) {
  // A large expression becomes a symbol, so that a long chain of operators stays linear in cost.
  const auto is_new = [&](const Dim& size) {
    return mentions_symbol_from(size, first_new_symbol) || size.complexity() > inference_.limits.expression_size;
  };
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (node.outputs[position] == no_value) {
      continue;
    }
    GraphValue& value = graph_.values[node.outputs[position]];
    value.type = std::move(outputs[position]);
    if (value.type.contents && std::ranges::any_of(*value.type.contents, is_new)) {
      value.type.contents.reset();
    }
    if (!value.type.shape) {
      node.is_open = true;
      continue;
    }
    check_rank(value.type.shape->size(), inference_.limits);
    // A new symbol gets its number from the shape of a tensor, so it has to stand alone on an axis.
    for (std::size_t axis = 0; axis < value.type.shape->size(); ++axis) {
      Dim& size = (*value.type.shape)[axis];
      if (!is_new(size)) {
        continue;
      }
      node.is_open = true;
      if (value.type.is_sequence) {
        size = -1;
        continue;
      }
      if (size.symbol() == nullptr) {
        const Interval bounds = size.bounds();
        size = fresh_symbol({std::max<std::int64_t>(bounds.low, 0), std::min(bounds.high, largest_size)});
      }
      value.defining_axes.push_back(axis);
    }
  }
}

bool NodeInferer::may_assume(const Condition& condition) {
  std::vector<Condition>* assumptions = inference_.assumptions;
  const auto first_inner_symbol = static_cast<std::uint32_t>(inference_.symbols.inputs.size());
  if (assumptions == nullptr || mentions_symbol_from(condition, first_inner_symbol)) {
    return false;
  }
  if (std::ranges::find(*assumptions, condition) == assumptions->end()) {
    assumptions->push_back(condition);
  }
  return true;
}

void NodeInferer::take_place_of(std::span<const Node* const> replaced) {
  origins_.clear();
  for (const Node* node : replaced) {
    origins_.insert(origins_.end(), node->origins.begin(), node->origins.end());
  }
  name_ = origins_.empty() ? std::string() : origins_.front();
}

std::vector<ValueId> NodeInferer::add(Node node, std::size_t output_count) {
  node.name = name_;
  node.origins = origins_;
  node.outputs.clear();
  for (std::size_t position = 0; position < output_count; ++position) {
    node.outputs.push_back(graph_.add_value());
  }
  std::vector<ValueId> outputs = node.outputs;
  place(std::move(node));
  return outputs;
}

ValueId NodeInferer::constant(ConstantPtr elements) { return graph_.add_value({}, ValueType::of(std::move(elements))); }

ValueType NodeInferer::type(ValueId value) const {
  if (value >= graph_.values.size()) {
    invalid("a required input is missing");
  }
  return graph_.type(value);
}

namespace {

void rename(std::vector<Node>& nodes, const std::unordered_map<ValueId, ValueId>& targets) {
  for (Node& node : nodes) {
    for (std::vector<ValueId>* operands : {&node.inputs, &node.outputs}) {
      for (ValueId& value : *operands) {
        const auto target = targets.find(value);
        value = target != targets.end() ? target->second : value;
      }
    }
    rename(node.body, targets);
  }
}

bool has_symbols_to_bind(const GraphValue& value) { return !value.type.shape || !value.defining_axes.empty(); }

}  // namespace

void NodeInferer::redirect(ValueId result, ValueId target, bool keeps_type) {
  if (targets_.empty()) {
    for (const Node& node : nodes_) {
      free_results_.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  const bool differ_in_symbols =
      keeps_type && (has_symbols_to_bind(graph_.values[result]) || has_symbols_to_bind(graph_.values[target]));
  if (differ_in_symbols || free_results_.erase(result) == 0) {
    result = op("Identity", {result});
    nodes_.back().is_open = nodes_.back().is_open || differ_in_symbols;
  }
  targets_.emplace(result, target);
  if (!keeps_type) {
    graph_.values[target].type = graph_.type(result);
    graph_.values[target].defining_axes = graph_.values[result].defining_axes;
  }
}

std::vector<Node> NodeInferer::take_nodes() {
  rename(nodes_, targets_);
  return std::move(nodes_);
}

std::vector<Node> decompose(const Inference& inference, Graph& graph, CheckList& checks, const Node& node,
                            bool is_typed, int depth) {
  if (depth > deepest_decomposition) {
    invalid("decompositions are nested more than {} deep, so one of them leads back to itself", deepest_decomposition);
  }
  NodeInferer inferer(inference, graph, checks);
  inferer.depth_ = depth;
  inferer.take_place_of(std::array<const Node*, 1>{&node});
  std::vector<ValueId> results = node.definition->decomposition(inferer, node);
  results.resize(node.outputs.size(), no_value);
  for (std::size_t position = 0; position < results.size(); ++position) {
    const ValueId target = node.outputs[position];
    const ValueId result = results[position];
    if (target == no_value) {
      continue;
    }
    if (result == no_value) {
      invalid("the decomposition does not make output {}", position);
    }
    if (is_typed && graph.type(result).dtype != graph.type(target).dtype) {
      invalid("the decomposition makes output {} as {}, but the rule says {}", position, graph.type(result).to_string(),
              graph.type(target).to_string());
    }
    inferer.redirect(result, target, is_typed);
  }
  return inferer.take_nodes();
}

Graph infer_graph(const Inference& inference, const Graph& source, std::span<const ValueType> input_types,
                  std::vector<Check> checks) {
  Graph graph{source.name, source.values, {}, source.inputs, source.outputs, {}};
  if (input_types.size() != graph.inputs.size()) {
    invalid("graph \"{}\" has {} inputs, but is given {}", graph.name, graph.inputs.size(), input_types.size());
  }
  for (std::size_t position = 0; position < input_types.size(); ++position) {
    GraphValue& input = graph.values[graph.inputs[position]];
    input.type = input_types[position];
    try {
      check_rank(input.type.shape ? input.type.shape->size() : 0, inference.limits);
    } catch (const Error& fault) {
      throw located(fmt::format("input \"{}\"", input.name), fault);
    }
    for (std::size_t axis = 0; !input.type.is_sequence && input.type.shape && axis < input.type.shape->size(); ++axis) {
      if ((*input.type.shape)[axis].symbol() != nullptr) {
        input.defining_axes.push_back(axis);
      }
    }
  }
  CheckList list;
  for (Check& check : checks) {
    list.add(std::move(check));
  }
  NodeInferer inferer(inference, graph, list);
  try {
    for (const Node& node : source.nodes) {
      inferer.place(node);
    }
  } catch (const PlacedFault& fault) {
    throw Error(fault);  // The node that holds this graph may add its own name.
  }
  graph.nodes = inferer.take_nodes();
  graph.checks = list.take();
  return graph;
}

}  // namespace tenon
