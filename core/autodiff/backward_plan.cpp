#include "core/autodiff/backward_plan.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <unordered_map>

#include "core/autodiff/chain_rule.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

constexpr std::size_t most_backward_plans = 1024;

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
BackwardNodes write_nodes(const BackwardRequest& call, const GivenTypes& types, Graph& graph) {
  const Session& session = *ArrayAccess::session(call.device);
  SymbolTable symbols{.count = symbol_count(types)};
  const Inference inference{operators_of(session), symbols, nullptr, config_of(session).limits};
  for (const std::optional<ValueType>& type : types) {
    graph.add_value({}, type.value_or(ValueType()));
  }
  Node node{
      .domain = call.definition.domain, .op = call.definition.name, .opset = call.opset, .attributes = call.attributes};
  std::vector<ValueId> sources;
  for (ValueId input = 0; input < call.wanted.size(); ++input) {
    node.inputs.push_back(types[input] ? input : no_value);
    if (call.wanted[input]) {
      sources.push_back(input);
    }
  }
  std::vector<Seed> seeds;
  const std::size_t output_count = (types.size() - call.wanted.size()) / 2;
  for (std::size_t position = 0; position < output_count; ++position) {
    const ValueId output = node.outputs.emplace_back(call.wanted.size() + position);
    seeds.push_back({output, types[output + output_count] ? output + output_count : no_value});
  }
  CheckList checks;
  NodeInferer inferer(inference, graph, checks);
  inferer.place(node);
  for (const ValueId output : node.outputs) {
    graph.values[output].type = types[output].value_or(graph.type(output));
  }

  BackwardNodes all{inferer.take_nodes(), std::vector<ValueId>(call.wanted.size(), no_value)};
  BackwardNodes backward = apply_chain_rule(inference, graph, all.nodes, sources, seeds);
  std::ranges::move(backward.nodes, std::back_inserter(all.nodes));
  for (std::size_t index = 0; index < sources.size(); ++index) {
    all.gradients[sources[index]] = backward.gradients[index];
  }
  return all;
}

BackwardPlan plan_backward(const BackwardRequest& call, const GivenTypes& types) {
  Graph graph;
  BackwardNodes written = write_nodes(call, types, graph);
  const std::size_t count = graph.values.size();
  static std::atomic<std::uint64_t> serials = 0;
  BackwardPlan plan{std::move(written.nodes),
                    std::vector<ConstantPtr>(count),
                    std::vector<std::size_t>(count),
                    std::move(written.gradients),
                    serials++,
                    std::vector<std::optional<Integers>>(count)};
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
      plan.shapes[value] = graph.type(value).shape ? constants_of(*graph.type(value).shape) : std::nullopt;
    }
  };
  count_reads(plan.gradients);
  for (const Node& node : plan.nodes) {
    count_reads(node.inputs);
    if (!node.subgraphs.empty()) {
      unsupported(
          "the gradient of {} over a symbolic number of steps cannot be traced; differentiate the traced Program",
          call.definition.name);
    }
    if (is_unrepeatable(node)) {
      unsupported("the gradient of {} would need {} to run again, which draws random numbers or has effects",
                  call.definition.name, node.op);
    }
  }
  return plan;
}

std::string key_of(const BackwardRequest& call, const GivenTypes& types) {
  std::string key;
  const auto append = [&key](std::int64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  append(reinterpret_cast<std::intptr_t>(&call.definition));
  append(call.opset);
  append(std::ssize(call.wanted));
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

}  // namespace

std::shared_ptr<const BackwardPlan> backward_plan_for(const BackwardRequest& call, const GivenTypes& types) {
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

}  // namespace tenon
