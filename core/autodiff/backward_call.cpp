#include "core/autodiff/backward_call.hpp"

#include <algorithm>

#include "core/autodiff/chain_rule.hpp"
#include "core/eager/call_key.hpp"
#include "core/eager/deferred/deferred.hpp"
#include "core/eager/dispatch.hpp"
#include "core/eager/session.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

bool is_traced(const Array& array) { return is_tracing() && ArrayAccess::state(array).is_deferred; }

const Node* maker_of(const BackwardPlan& plan, ValueId value) {
  const auto found =
      std::ranges::find_if(plan.nodes, [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found != plan.nodes.end() ? &*found : nullptr;
}

/// The value whose memory this one is a view of, or else itself.
ValueId viewed_value(const BackwardPlan& plan, ValueId value) {
  const Node* maker = maker_of(plan, value);
  return maker != nullptr && maker->definition->execution == Execution::view ? viewed_value(plan, maker->input(0))
                                                                             : value;
}

/// Writes the graph of a plan's computed gradients, with an Add for each that has a sum.
class BackwardGraphWriter {
 public:
  BackwardGraphWriter(const BackwardPlan& plan, const Device& device, std::string_view op) : plan_(plan) {
    call_.place = ArrayAccess::place(device);
    call_.label = fmt::format("{}.grad", op);
    graph_.call_site = std::make_shared<Site>(Site{fmt::format("the gradient of operator {}", op), {}});
    for (const ConstantPtr& constant : plan.constants) {
      graph_.add_value({}, constant ? ValueType::of(constant) : ValueType());
    }
    for (const Node& node : plan.nodes) {
      graph_.nodes.push_back({.domain = node.domain,
                              .op = node.op,
                              .opset = upgraded_opset(node, operators_of(*ArrayAccess::session(device))),
                              .inputs = node.inputs,
                              .outputs = node.outputs,
                              .attributes = node.attributes});
      // An output that nothing reads need not be made.
      for (ValueId& output : graph_.nodes.back().outputs) {
        output = output != no_value && plan.read_counts[output] > 0 ? output : no_value;
      }
    }
  }

  void add_input(ValueId value, const Array& array) {
    graph_.inputs.push_back(value);
    call_.input_types.push_back(type_of(array));
  }

  void add_gradient(ValueId share, const Array& sum) {
    call_.is_skipped.push_back(false);
    ValueId result = share;
    if (sum) {
      const ValueId before = graph_.add_value();
      add_input(before, sum);
      result = add_into_gemm(share, before) ? share : add_node(graph_.nodes.end(), "Add", {before, share});
    } else if (plan_.constants[share] || std::ranges::count(graph_.outputs, share) > 0) {
      result = add_node(graph_.nodes.end(), "Identity", {share});
    }
    graph_.outputs.push_back(result);
  }

  CallGraph finish() {
    keep_needed(graph_.nodes, graph_.outputs, graph_.values.size());
    call_.graph = std::move(graph_);
    return std::move(call_);
  }

 private:
  ValueId add_node(std::vector<Node>::iterator place, const char* op, std::vector<ValueId> inputs) {
    return graph_.nodes.insert(place, {.op = op, .inputs = std::move(inputs), .outputs = {graph_.add_value()}})
        ->output();
  }

  /// Backends fuse an Add into element-wise work by themselves, but not into a matmul of two fed operands.
  bool add_into_gemm(ValueId share, ValueId sum) {
    const Node* reshape = maker_of(plan_, share);
    const ValueId product = reshape != nullptr && reshape->is("Reshape") ? reshape->input(0) : share;
    const auto maker = std::ranges::find(graph_.nodes, product, [](const Node& node) { return node.output(); });
    if (maker == graph_.nodes.end() || !maker->is("Gemm") || maker->input(2) != no_value ||
        plan_.read_counts[share] > 1 || plan_.read_counts[product] > 1 || !plan_.shapes[product]) {
      return false;
    }
    const auto position = maker - graph_.nodes.begin();
    if (product != share) {
      const ConstantPtr sizes = Constant::from_integers(DType::int64, {2}, *plan_.shapes[product]);
      sum = add_node(maker, "Reshape", {sum, graph_.add_value({}, ValueType::of(sizes))});
      graph_.nodes[position].attributes.set("allowzero", 1);
    }
    Node& gemm = graph_.nodes[position + (product != share ? 1 : 0)];
    gemm.inputs = {gemm.input(0), gemm.input(1), sum};
    gemm.attributes.set("beta", 1.0F);
    return true;
  }

  const BackwardPlan& plan_;
  CallGraph call_;
  Graph graph_;
};

}  // namespace

std::vector<Array> follow(const BackwardPlan& plan, std::vector<Array> given, const Device& device) {
  std::vector<Array> values = std::move(given);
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

std::vector<Array> run_as_one_call(const BackwardPlan& plan, std::vector<Array> given, std::span<Array> sums,
                                   const Device& device, std::string_view op) {
  // A gradient that is one of the given arrays costs nothing, while a graph would copy it.
  std::vector<Array> gradients(plan.gradients.size());
  std::vector<std::size_t> computed;
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    const ValueId gradient = plan.gradients[input];
    if (gradient == no_value) {
      continue;
    }
    if (gradient < given.size() && given[gradient]) {
      gradients[input] = given[gradient];
    } else if (const ValueId viewed = viewed_value(plan, gradient); viewed < given.size() && given[viewed]) {
      return follow(plan, std::move(given), device);
    } else {
      computed.push_back(input);
    }
  }
  if (computed.empty()) {
    return gradients;
  }

  CallKey key;
  key.add_address(nullptr);
  key.add(static_cast<std::int64_t>(plan.serial));
  key.add_address(ArrayAccess::place(device));
  std::vector<Array> inputs;
  for (ValueId value = 0; value < given.size(); ++value) {
    if (given[value] && plan.reads_array(value)) {
      inputs.push_back(given[value]);
    }
  }
  for (const std::size_t input : computed) {
    key.add(sums[input] ? 1 : 0);
    if (sums[input]) {
      inputs.push_back(sums[input]);
    }
  }
  const std::shared_ptr<Session>& session = ArrayAccess::session(device);
  const std::shared_ptr<const Dispatch> dispatch = session->dispatches().find(*session, key.text(), [&] {
    BackwardGraphWriter writer(plan, device, op);
    for (ValueId value = 0; value < given.size(); ++value) {
      if (given[value] && plan.reads_array(value)) {
        writer.add_input(value, given[value]);
      }
    }
    for (const std::size_t input : computed) {
      writer.add_gradient(plan.gradients[input], sums[input]);
    }
    return writer.finish();
  });
  throw_if_cancelled();
  std::vector<Output> outputs(computed.size());
  run_dispatch({session, dispatch, inputs, outputs});
  for (std::size_t index = 0; index < computed.size(); ++index) {
    gradients[computed[index]] = std::move(outputs[index].array);
    sums[computed[index]] = {};
  }
  return gradients;
}

ValueType type_of_input(const Definition& definition, std::size_t position, const Array& input) {
  if (!definition.signature.input(position)->is_read_by_rule) {
    return type_of(input);
  }
  return is_traced(input) ? deferred_type(input) : ValueType::of(elements_of(input));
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
