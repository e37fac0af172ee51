#include "core/autodiff/backward_call.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <unordered_map>

#include "core/autodiff/chain_rule.hpp"
#include "core/eager/deferred/deferred.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

constexpr std::size_t most_backward_plans = 1024;

/// The calls that compute one operator's gradients (its vector-Jacobian product), for certain types of operands.
/// The first values are given: the call's inputs, its outputs, then their seeds.
struct BackwardPlan {
  std::vector<Node> nodes;
  std::vector<ConstantPtr> constants;  ///< By value, or null.
  std::vector<std::size_t> read_counts;
  std::vector<ValueId> gradients;
};

/// By given value; empty where there is no array.
using GivenTypes = std::vector<std::optional<ValueType>>;

bool is_traced(const Array& array) { return is_tracing() && ArrayAccess::state(array).is_deferred; }

ValueType type_with_elements(const Array& array) {
  return is_traced(array) ? deferred_type(array) : ValueType::of(elements_of(array));
}

GivenTypes given_types(const BackwardCall& call, std::span<const Array> given) {
  GivenTypes types(given.size());
  for (std::size_t value = 0; value < given.size(); ++value) {
    if (given[value]) {
      const bool is_read = value < call.inputs.size() && call.definition.signature.input(value)->is_read_by_rule;
      types[value] = is_read ? type_with_elements(given[value]) : type_of(given[value]);
    }
  }
  return types;
}

/// One more than the highest id among the symbols of a trace that the types mention; 0 if they have none.
std::uint32_t symbol_count(const GivenTypes& types) {
  std::uint32_t count = 0;
  const auto visit = [&count](const std::optional<std::vector<Dim>>& sizes) {
    for (const Dim& size : sizes ? std::span(*sizes) : std::span<const Dim>()) {
      size.for_each_symbol([&count](const Symbol& symbol) { count = std::max(count, symbol.id + 1); });
    }
  };
  for (const std::optional<ValueType>& type : types) {
    if (type) {
      visit(type->shape);
      visit(type->contents);
    }
  }
  return count;
}

ConstantPtr known_result(const ValueType& type) {
  if (type.constant || !type.contents || !type.shape) {
    return type.constant;
  }
  const std::optional<Integers> shape = constants_of(*type.shape);
  const std::optional<Integers> elements = constants_of(*type.contents);
  return shape && elements ? Constant::from_integers(type.dtype, *shape, *elements) : nullptr;
}

/// The forward nodes, which are several if the operator is lowered, and then the backward ones.
BackwardNodes write_nodes(const BackwardCall& call, const GivenTypes& types, Graph& graph) {
  const Session& session = *ArrayAccess::session(call.device);
  SymbolTable symbols{.count = symbol_count(types)};
  const Inference inference{operators_of(session), symbols, nullptr, config_of(session).limits};
  for (const std::optional<ValueType>& type : types) {
    graph.add_value({}, type.value_or(ValueType()));
  }
  Node node{
      .domain = call.definition.domain, .op = call.definition.name, .opset = call.opset, .attributes = call.attributes};
  std::vector<ValueId> sources;
  for (ValueId input = 0; input < call.inputs.size(); ++input) {
    node.inputs.push_back(types[input] ? input : no_value);
    if (call.wanted[input]) {
      sources.push_back(input);
    }
  }
  std::vector<Seed> seeds;
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    const ValueId output = node.outputs.emplace_back(call.inputs.size() + position);
    seeds.push_back({output, call.seeds[position] ? output + call.outputs.size() : no_value});
  }
  CheckList checks;
  NodeInferer inferer(inference, graph, checks);
  inferer.place(node);
  for (const ValueId output : node.outputs) {
    graph.values[output].type = types[output].value_or(graph.type(output));
  }

  BackwardNodes all{inferer.take_nodes(), std::vector<ValueId>(call.inputs.size(), no_value)};
  BackwardNodes backward = apply_chain_rule(inference, graph, all.nodes, sources, seeds);
  std::ranges::move(backward.nodes, std::back_inserter(all.nodes));
  for (std::size_t index = 0; index < sources.size(); ++index) {
    all.gradients[sources[index]] = backward.gradients[index];
  }
  return all;
}

BackwardPlan plan_backward(const BackwardCall& call, const GivenTypes& types) {
  Graph graph;
  BackwardNodes written = write_nodes(call, types, graph);
  const std::size_t count = graph.values.size();
  BackwardPlan plan{std::move(written.nodes), std::vector<ConstantPtr>(count), std::vector<std::size_t>(count),
                    std::move(written.gradients)};
  const auto is_given = [&](ValueId value) { return value < types.size() && types[value]; };
  for (Node& node : plan.nodes) {
    for (ValueId& output : node.outputs) {
      output = output == no_value || is_given(output) || known_result(graph.type(output)) ? no_value : output;
    }
  }
  keep_needed(plan.nodes, plan.gradients, count);

  const auto count_reads = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : present(values)) {
      ++plan.read_counts[value];
      plan.constants[value] = known_result(graph.type(value));
    }
  };
  count_reads(plan.gradients);
  for (const Node& node : plan.nodes) {
    count_reads(node.inputs);
    if (is_unrepeatable(node)) {
      unsupported("the gradient of {} would need {} to run again, which draws random numbers or has effects",
                  call.definition.name, node.op);
    }
  }
  return plan;
}

std::string key_of(const BackwardCall& call, const GivenTypes& types) {
  std::string key;
  const auto append = [&key](std::int64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  append(reinterpret_cast<std::intptr_t>(&call.definition));
  append(call.opset);
  append(std::ssize(call.inputs));
  std::ranges::copy(call.wanted, std::back_inserter(key));
  const auto append_sizes = [&](const std::optional<std::vector<Dim>>& sizes) {
    append(sizes ? std::ssize(*sizes) : -1);
    for (const Dim& size : sizes ? std::span(*sizes) : std::span<const Dim>()) {
      append(size.constant());
    }
  };
  for (const std::optional<ValueType>& type : types) {
    append(type ? static_cast<std::int64_t>(type->dtype) : -1);
    if (type) {
      append_sizes(type->shape);
      append_sizes(type->contents);
      const std::size_t bytes = type->constant ? type->constant->byte_size() : 0;
      append(static_cast<std::int64_t>(bytes));
      key.append(bytes > 0 ? reinterpret_cast<const char*>(type->constant->unaligned_data()) : "", bytes);
    }
  }
  return key;
}

std::shared_ptr<const BackwardPlan> backward_plan_for(const BackwardCall& call, const GivenTypes& types) {
  struct Kept {
    std::weak_ptr<Session> session;  ///< It owns the definitions, whose addresses a later one may reuse.
    Attributes attributes;
    std::shared_ptr<const BackwardPlan> plan;
  };
  thread_local std::unordered_multimap<std::string, Kept> plans;

  const auto write = [&] { return std::make_shared<const BackwardPlan>(plan_backward(call, types)); };
  if (symbol_count(types) > 0) {
    return write();
  }
  const std::shared_ptr<Session>& session = ArrayAccess::session(call.device);
  std::string key = key_of(call, types);
  for (auto [kept, end] = plans.equal_range(key); kept != end; ++kept) {
    if (kept->second.session.lock() == session && kept->second.attributes == call.attributes) {
      return kept->second.plan;
    }
  }
  if (plans.size() >= most_backward_plans) {
    plans.clear();
  }
  return plans.emplace(std::move(key), Kept{session, call.attributes, write()})->second.plan;
}

std::vector<Array> follow(const BackwardPlan& plan, std::vector<Array> values, const Device& device) {
  values.resize(plan.constants.size());
  std::vector<std::size_t> reads_left = plan.read_counts;
  // Each value is let go at its last read.
  const auto read = [&](const std::vector<ValueId>& operands) {
    std::vector<Array> arrays(operands.size());
    for (std::size_t position = 0; position < operands.size(); ++position) {
      const ValueId value = operands[position];
      if (value == no_value) {
        continue;
      }
      // What a rule reads may be on any device, but here it may be an ordinary operand.
      if (plan.constants[value] && (!values[value] || values[value].device() != device)) {
        values[value] = constant_array(plan.constants[value], device);
      }
      arrays[position] = --reads_left[value] > 0 ? values[value] : std::move(values[value]);
    }
    return arrays;
  };
  for (const Node& node : plan.nodes) {
    const std::vector<Array> inputs = read(node.inputs);
    std::vector<Output> outputs;
    outputs.reserve(node.outputs.size());
    for (const ValueId output : node.outputs) {
      outputs.push_back({{}, output != no_value && reads_left[output] > 0 ? Write::overwrite : Write::skip});
    }
    make_call({ArrayAccess::session(device), ArrayAccess::place(device), *node.definition, node.attributes, inputs,
               outputs, upgraded_opset(node, operators_of(*ArrayAccess::session(device)))});
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      if (outputs[position].array) {
        values[node.outputs[position]] = std::move(outputs[position].array);
      }
    }
  }
  return read(plan.gradients);
}

}  // namespace

std::vector<Array> call_backward(const BackwardCall& call) {
  std::vector<Array> given;
  for (const std::span<const Array> arrays : {call.inputs, call.outputs, call.seeds}) {
    given.insert(given.end(), arrays.begin(), arrays.end());
  }
  const std::shared_ptr<const BackwardPlan> plan = backward_plan_for(call, given_types(call, given));
  std::vector<Array> gradients = follow(*plan, std::move(given), call.device);
  for (std::size_t position = 0; position < gradients.size(); ++position) {
    if (gradients[position]) {
      gradients[position] = gradients[position].to(call.inputs[position].device());
    }
  }
  return gradients;
}

ValueType type_of(const Array& array) {
  if (array.is_sequence()) {
    return {.dtype = array.dtype(), .is_sequence = true};
  }
  if (is_traced(array)) {
    return ValueType::tensor(array.dtype(), deferred_type(array).shape);
  }
  return ValueType::tensor(array.dtype(), Shape(array.shape().begin(), array.shape().end()));
}

}  // namespace tenon
