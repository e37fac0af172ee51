#include "core/eager/dispatch.hpp"

#include <algorithm>
#include <array>

#include "core/eager/copies.hpp"
#include "core/eager/session.hpp"
#include "core/infer/faults.hpp"
#include "core/passes/dataflow.hpp"
#include "tenon/abi/async.h"

namespace tenon {
namespace {

ValueType type_of(const Array& input, const ConstantPtr& constant) {
  if (constant) {
    return ValueType::of(constant);
  }
  if (!input) {
    return {.dtype = DType::float32, .is_optional = true};
  }
  const Cell& cell = *ArrayAccess::state(input).cell;
  if (!cell.type->is_tensor()) {
    return {.dtype = cell.type->dtype, .is_sequence = cell.type->is_sequence, .is_optional = cell.type->is_optional};
  }
  return ValueType::tensor(cell.type->dtype, Shape(cell.shape().begin(), cell.shape().end()));
}

CallGraph graph_of(const Call& call, std::span<const ConstantPtr> constants) {
  CallGraph made{.place = call.place, .label = call.definition.name};
  Graph& graph = made.graph;
  Node node{.domain = call.definition.domain, .op = call.definition.name, .opset = call.opset};
  node.attributes = call.attributes;
  // Outputs come first, since state and random numbers go by the first one's id.
  for (const Output& output : call.outputs) {
    made.is_skipped.push_back(output.mode == Write::skip);
    node.outputs.push_back(output.mode != Write::skip ? graph.outputs.emplace_back(graph.add_value()) : no_value);
  }
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    graph.inputs.push_back(graph.add_value());
    node.inputs.push_back(call.inputs[position] ? graph.inputs.back() : no_value);
    made.input_types.push_back(type_of(call.inputs[position], constants.empty() ? nullptr : constants[position]));
  }
  std::vector<const ValueType*> operands;
  operands.reserve(call.inputs.size());
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    operands.push_back(call.inputs[position] ? &made.input_types[position] : nullptr);
  }
  graph.nodes.push_back(node);
  node.definition = &call.definition;
  graph.call_site = std::make_shared<Site>(site_of(graph, node, operands));
  return made;
}

std::shared_ptr<const Compiled> compiled_graph(const Platform& platform, const CallGraph& call) {
  auto compiled = std::make_shared<Compiled>();
  const Inference inference{platform.plugins.operators(), compiled->symbols, nullptr, platform.config.limits};
  Graph typed = infer_graph(inference, call.graph, call.input_types);
  typed.call_site = call.graph.call_site;
  compiled->main = std::make_unique<Schedule>(
      std::move(typed),
      CompileSettings{platform.config, inference, platform.devices.at(call.place).for_calls, platform.switches},
      compiled->schedule_count);
  return compiled;
}

/// Nothing is known of a plugin's operator, whose kernel may well pack what is constant.
bool has_weights(const Call& call) {
  constexpr std::array<std::string_view, 3> recurrent{"GRU", "LSTM", "RNN"};
  const Definition& definition = call.definition;
  const bool may_pack = (definition.is_heavy && definition.name != "Attention") || !definition.plugin.empty() ||
                        std::ranges::count(recurrent, definition.name) > 0;
  return may_pack && definition.is_pure() && call.place == nullptr && call.inputs.size() > 1;
}

/// The plan for dense inputs, so that sizes that no kernel takes fail at the call. Nothing if it rests on data.
std::optional<Plan> first_plan(const Compiled& compiled, Place place) {
  const Schedule& schedule = *compiled.main;
  const Segment& segment = schedule.segments().front();
  if (segment.is_core || !segment.read_by_rules.empty()) {
    return std::nullopt;
  }
  PlanRequest request{.to_host = std::vector<bool>(segment.outgoing.size(), place == nullptr),
                      .allows_private_layouts = schedule.segments().size() == 1};
  for (const ValueId value : segment.incoming) {
    request.arrivals.push_back({constants_of(schedule.graph().type(value).shape.value()).value(), place});
  }
  std::vector<std::int64_t> bindings(compiled.symbols.count, -1);
  return plan_segment(schedule, segment, request, bindings);
}

ConstantPtr constant_result(const ValueType& inferred, const ArrayType& type) {
  if (inferred.constant || !inferred.contents || !type.shape) {
    return inferred.constant;
  }
  const std::optional<Integers> numbers = constants_of(*inferred.contents);
  return numbers ? Constant::from_integers(type.dtype, *type.shape, *numbers) : nullptr;
}

std::size_t viewed_input(const Schedule& schedule) {
  const Graph& graph = schedule.graph();
  ValueId value = graph.outputs.size() == 1 ? graph.outputs.front() : no_value;
  for (std::size_t position = schedule.operation_count(); position-- > 0;) {
    const Node& node = schedule.operation(position).node();
    if (node.fused || node.definition->execution != Execution::view || node.is_open || node.output() != value) {
      return no_index;
    }
    value = node.input(0);
  }
  const auto input = std::ranges::find(graph.inputs, value);
  const bool is_view = input != graph.inputs.end() && graph.type(value).is_tensor() && !graph.type(value).constant;
  return is_view ? input - graph.inputs.begin() : no_index;
}

bool is_random(const Node& node) {
  return (!node.fused && node.definition->is_random) || std::ranges::any_of(node.body, is_random);
}

bool is_light(const Plan& plan, Place place) {
  const auto only_queues = [&](const Step& step) {
    return step.kind == Step::Kind::view || (step.backend == place && (step.kind != Step::Kind::wait || step.is_final));
  };
  const auto ends_later = [](const Step& step) {
    return step.kernel &&
           (step.backend->proxy != nullptr || (step.kernel->created().kernel().table.flags & TENON_KERNEL_ASYNC) != 0);
  };
  std::size_t bytes = 0;
  for (const MemoryBlock& block : plan.blocks) {
    bytes += block.bytes;
  }
  return std::ranges::none_of(plan.steps, ends_later) &&
         (place != nullptr ? std::ranges::all_of(plan.steps, only_queues) : bytes <= most_light_bytes);
}

/// Whether the call cannot fail once it has begun to write. Floating-point arithmetic has no faults, integers wrap, and
/// a scatter checks all of its indices first. Nothing is known of a plugin's operator, and a device can fail at any
/// time.
bool fails_before_writing(const Call& call) {
  constexpr std::array<std::string_view, 5> for_any_type{"Add", "Sub", "Mul", "ScatterElements", "ScatterND"};
  const auto has_floats = [](const Array& input) { return !input || is_float(input.dtype()); };
  return call.place == nullptr && call.definition.domain.empty() &&
         (std::ranges::all_of(call.inputs, has_floats) || std::ranges::count(for_any_type, call.definition.name) > 0);
}

/// Who runs a call, as far as that is known before it runs.
struct Runners {
  void add(const Backend* backend, const std::string& reason, Place place) {
    if (backend != nullptr && first == "core") {
      first = backend->name;
    }
    if (backend != nullptr && place != nullptr && backend != place && fallback.empty()) {
      fallback = fmt::format("{} ({})", backend->name, reason);
    }
  }

  std::string first = "core";
  std::string fallback;
};

Runners runners_of(const Schedule& schedule, const std::optional<Plan>& plan, Place place) {
  Runners runners;
  for (const Step& step : plan ? std::span(plan->steps) : std::span<const Step>()) {
    runners.add(step.kernel ? step.backend : nullptr, step.reason, place);
  }
  for (std::size_t at = plan ? schedule.segments().front().end : 0; at < schedule.operation_count(); ++at) {
    runners.add(schedule.operation(at).choice().backend, schedule.operation(at).reason(), place);
  }
  return runners;
}

}  // namespace

Dispatch compile_call(const Call& call, std::span<const ConstantPtr> constants) {
  const auto graph = std::make_shared<const CallGraph>(graph_of(call, constants));
  Dispatch dispatch = compile_graph(call.session->platform(), *graph);
  dispatch.may_overwrite = fails_before_writing(call);
  dispatch.with_weights = has_weights(call) && !dispatch.direct ? graph : nullptr;
  return dispatch;
}

Dispatch compile_graph(const std::shared_ptr<const Platform>& platform, const CallGraph& call) {
  const std::shared_ptr<const Compiled> compiled = compiled_graph(*platform, call);
  const Schedule& schedule = *compiled->main;
  const Graph& graph = schedule.graph();
  Dispatch dispatch;
  bool is_pure = true;
  for (std::size_t position = 0; position < schedule.operation_count(); ++position) {
    const Node& node = schedule.operation(position).node();
    dispatch.is_random = dispatch.is_random || is_random(node);
    is_pure = is_pure && !has_effects(node) && !dispatch.is_random;
  }
  bool are_all_known = is_pure;
  auto next = graph.outputs.begin();
  for (const bool is_skipped : call.is_skipped) {
    ArrayTypePtr& type = dispatch.types.emplace_back();
    ConstantPtr& elements = dispatch.constants.emplace_back();
    if (!is_skipped) {
      const ValueType& inferred = graph.type(*next++);
      type = ArrayType::of(inferred, {});
      require_placeable(*type, call.place);
      elements = constant_result(inferred, *type);
      are_all_known = are_all_known && elements;
    }
  }
  if (!are_all_known) {
    dispatch.constants.clear();
  }

  std::optional<Plan> plan = first_plan(*compiled, call.place);
  Runners runners = runners_of(schedule, plan, call.place);
  dispatch.routine = std::make_shared<Routine>(platform, compiled, call.place, call.label, std::move(runners.first));
  dispatch.fallback = are_all_known ? "" : std::move(runners.fallback);
  dispatch.viewed = viewed_input(schedule);
  dispatch.is_light = plan && schedule.segments().size() == 1 && is_light(*plan, call.place);
  if (dispatch.is_light && call.place == nullptr && is_pure && call.input_types.size() <= DirectCall::most_inputs &&
      call.is_skipped.size() <= DirectCall::most_outputs) {
    dispatch.direct = DirectCall::of(schedule, std::move(*plan));
  }
  return dispatch;
}

}  // namespace tenon
