// Widens the types of carried values until they cover every iteration.
#include "core/infer/flow/iteration.hpp"

#include <algorithm>
#include <utility>

#include "core/ops/flow/scan_layout.hpp"
#include "shape_inference/rules/flow/sequences.hpp"

namespace tenon {
namespace {

/// Each round types the nested bodies again, so both limits together bound the cost. Past either, the
/// carried values lose their shapes, which settles them at once.
constexpr int most_widenings = 4;
constexpr int most_nested_levels = 3;

bool nests_deeper_than(const Graph& graph, int levels) {
  return std::ranges::any_of(graph.nodes, [levels](const Node& node) {
    return std::ranges::any_of(node.subgraphs, [&](const Subgraph& subgraph) {
      const int left = node.is("If") ? levels : levels - 1;
      return left < 0 || nests_deeper_than(*subgraph.graph, left);
    });
  });
}

/// A body's inputs are `leading`, the carried values, then `trailing`.
struct Iteration {
  std::vector<ValueType> leading;
  std::vector<ValueType> initial;
  std::vector<ValueType> trailing;
  std::size_t first_carried_output = 0;
  bool is_sure_to_run = false;
};

struct Settled {
  /// The body's outputs, in outer terms: each carried one covers a run of no iterations too.
  std::vector<ValueType> outputs;
  bool keeps_going = false;  ///< Whether the first output is sure to be true.
};

/// Widens a carried type to cover what the body makes of it. Returns whether it had to.
bool widen(Boundary& boundary, std::size_t index, ValueType& carried, const ValueType& next) {
  ValueType both = boundary.joined(fmt::format("carried value {}", index), carried, boundary.exported(next));
  for (std::size_t axis = 0; !both.is_sequence && both.shape && axis < both.shape->size(); ++axis) {
    // A size that has changed once may go on changing, so its symbol has no bound and is kept.
    if (Dim& size = (*both.shape)[axis]; !boundary.is_outer(size)) {
      const Dim& old = (*carried.shape)[axis];
      size = boundary.is_outer(old) ? boundary.fresh_symbol({}) : old;
    }
  }
  const bool is_wider =
      both.shape != carried.shape || both.length != carried.length || both.is_optional != carried.is_optional;
  carried = std::move(both);
  return is_wider;
}

TypedBody reach_fixed_point(Boundary& boundary, const Subgraph& subgraph, const Iteration& iteration,
                            std::vector<ValueType>& carried) {
  const int rounds = nests_deeper_than(*subgraph.graph, most_nested_levels) ? 0 : most_widenings;
  for (int round = 0;; ++round) {
    std::vector<ValueType> inputs = iteration.leading;
    for (ValueType& type : carried) {
      type.contents.reset();
      type.constant = nullptr;
      if (round >= rounds) {
        type.shape.reset();
        type.length.reset();
      }
      inputs.push_back(type);
    }
    inputs.insert(inputs.end(), iteration.trailing.begin(), iteration.trailing.end());
    TypedBody body = boundary.infer(subgraph, std::move(inputs));
    bool is_wider = false;
    for (std::size_t index = 0; !body.fault && index < carried.size(); ++index) {
      is_wider |= widen(boundary, index, carried[index], body.outputs[iteration.first_carried_output + index]);
    }
    if (!is_wider) {
      return body;
    }
  }
}

Settled settle(Boundary& boundary, Subgraph& subgraph, const Iteration& iteration) {
  std::vector<ValueType> carried = iteration.initial;
  const TypedBody body = reach_fixed_point(boundary, subgraph, iteration, carried);
  if (body.fault && iteration.is_sure_to_run) {
    throw Error(*body.fault);
  }
  body.store_in(subgraph);

  Settled settled{body.outputs};
  settled.outputs.resize(subgraph.graph->outputs.size());
  settled.keeps_going = !body.fault && rules::single_value(body.outputs.front()) == Dim(1);
  for (std::size_t output = iteration.first_carried_output; output < settled.outputs.size(); ++output) {
    ValueType& type = settled.outputs[output];
    const std::size_t index = output - iteration.first_carried_output;
    if (index >= carried.size() && body.fault) {
      type = declared_result(subgraph, output);
    } else if (index < carried.size() && !iteration.is_sure_to_run) {
      // As in ONNX, the body decides whether the result is optional.
      carried[index].is_optional = body.fault ? carried[index].is_optional : type.is_optional;
      type = carried[index];
    }
    type = boundary.exported(std::move(type));
    type.contents.reset();
  }
  return settled;
}

/// The type of a result that holds one tensor from each iteration.
ValueType stacked(const Boundary& boundary, ValueType part, std::int64_t axis, const Dim& count) {
  if (!part.is_tensor()) {
    invalid("a scan output must be a tensor, got {}", part.to_string());
  }
  if (part.shape) {
    const bool may_be_empty = !proves(at_least(count, 1));
    for (Dim& size : *part.shape) {
      if (may_be_empty && size.symbol() != nullptr && !boundary.is_outer(size)) {
        Symbol symbol = *size.symbol();
        symbol.may_be_placeholder = true;
        size = Dim(std::move(symbol));
      } else if (may_be_empty) {
        // With no iterations, nothing has checked that the body's sizes make sense.
        size = max(size, 0);
      }
    }
    const std::int64_t position = Rule::axis(axis, std::ssize(*part.shape) + 1, "scan output axis");
    part.shape->insert(part.shape->begin() + position, count);
  }
  return part;
}

/// A body's counter or condition is a scalar, unless the file gives it an axis of one.
ValueType control_input(const Graph& body, std::size_t input, DType dtype) {
  const std::shared_ptr<const DeclaredType>& declared = body.values[body.inputs[input]].declared;
  const bool has_axis = declared && declared->shape && declared->shape->size() == 1;
  return ValueType::tensor(dtype, has_axis ? Shape{1} : Shape{});
}

/// Takes one axis off a type, and requires that its size is the same as for the types before it.
ValueType without_axis(Rule& rule, std::string_view what, ValueType type, std::int64_t axis, std::optional<Dim>& size) {
  type = ValueType::tensor(type.dtype, std::move(type.shape));
  if (type.shape) {
    const auto position = type.shape->begin() + Rule::axis(axis, std::ssize(*type.shape), "scan axis");
    size = size ? rule.require_equal(what, *size, *position) : *position;
    type.shape->erase(position);
  }
  return type;
}

}  // namespace

ValueType declared_result(const Subgraph& subgraph, std::size_t output) {
  const std::shared_ptr<const DeclaredType>& declared =
      subgraph.graph->values[subgraph.graph->outputs[output]].declared;
  if (!declared || declared->dtype == DType::none) {
    throw Error(*subgraph.fault);
  }
  return ValueType::tensor(declared->dtype, std::nullopt);
}

std::vector<ValueType> infer_loop(Boundary& boundary, Rule& rule, Node& node) {
  Subgraph& subgraph = node.subgraphs.front();
  Iteration iteration{.first_carried_output = 1};
  for (std::size_t input = 2; input < rule.input_count(); ++input) {
    iteration.initial.push_back(rule.type(input));
  }
  const std::size_t carried_count = iteration.initial.size();
  boundary.require_arity(subgraph, 2 + carried_count, 1 + std::max(carried_count, node.outputs.size()));
  iteration.leading = {control_input(*subgraph.graph, 0, DType::int64),
                       control_input(*subgraph.graph, 1, DType::boolean)};
  iteration.leading[1].contents = Shape{1};  // The body runs only while its condition holds.

  std::optional<Dim> limit;
  if (rule.has_input(0)) {
    rules::require_single(rule, "trip_count", 0);
    limit = rules::single_value(rule.type(0));
  }
  if (rule.has_input(1)) {
    rules::require_single(rule, "cond", 1);
  }
  const bool starts = !rule.has_input(1) || rules::single_value(rule.type(1)) == Dim(1);
  iteration.is_sure_to_run = starts && (!rule.has_input(0) || (limit && proves(at_least(*limit, 1))));

  const Settled settled = settle(boundary, subgraph, iteration);
  const ValueType& condition = settled.outputs.front();
  if (!subgraph.fault && (!condition.is_tensor() || condition.dtype != DType::boolean)) {
    invalid("the first output of body must be a bool tensor, got {}", condition.to_string());
  }
  const bool runs_to_limit = limit && starts && settled.keeps_going;
  std::vector<ValueType> results(settled.outputs.begin() + 1, settled.outputs.end());
  for (ValueType& result : std::span(results).subspan(carried_count)) {
    result = stacked(boundary, std::move(result), 0, runs_to_limit ? max(*limit, 0) : rule.unknown(limit));
  }
  return results;
}

std::vector<ValueType> infer_scan(Boundary& boundary, Rule& rule, Node& node) {
  Subgraph& subgraph = node.subgraphs.front();
  const ScanLayout layout(node);
  boundary.require_arity(subgraph, layout.state_count + layout.inputs.size(), node.outputs.size());

  Iteration iteration;
  std::optional<Dim> batch;
  std::optional<Dim> length;
  for (std::size_t input = layout.first_state(); input < rule.input_count(); ++input) {
    ValueType type =
        layout.is_batched ? without_axis(rule, "batch sizes", rule.type(input), 0, batch) : rule.type(input);
    if (iteration.initial.size() < layout.state_count) {
      iteration.initial.push_back(std::move(type));
    } else {
      const std::int64_t axis = layout.inputs[iteration.trailing.size()].axis;
      iteration.trailing.push_back(without_axis(rule, "scan lengths", std::move(type), axis, length));
    }
  }
  iteration.is_sure_to_run = !layout.is_batched && length && proves(at_least(*length, 1));

  std::vector<ValueType> results = settle(boundary, subgraph, iteration).outputs;
  for (std::size_t index = 0; index < results.size(); ++index) {
    ValueType& result = results[index];
    if (index >= layout.state_count) {
      const std::int64_t axis = layout.outputs[index - layout.state_count].axis;
      result = stacked(boundary, std::move(result), axis, length ? *length : rule.unknown());
    }
    if (layout.is_batched) {
      result = stacked(boundary, std::move(result), 0, batch ? *batch : rule.unknown());
    }
  }
  return results;
}

}  // namespace tenon
