#include "core/execute/inspect.hpp"

#include <fmt/ranges.h>

#include "core/execute/runtime_state.hpp"

namespace tenon {
namespace {

std::string name_of(const Graph& graph, ValueId value) {
  return graph.values[value].name.empty() ? fmt::format("%{}", value) : graph.values[value].name;
}

std::string place_name(Place place) {
  return place != nullptr ? fmt::format("{}:{}", place->name, place->device) : "the host";
}

std::vector<StepReport::Operand> describe(const Graph& graph, const Plan& plan, std::span<const std::size_t> operands) {
  std::vector<StepReport::Operand> described;
  for (const std::size_t operand : operands) {
    if (operand == no_index) {
      continue;
    }
    const PlannedTensor& tensor = plan.tensors[operand];
    const ValueType type = tensor.partial_type
                               ? graph.type(tensor.value)
                               : ValueType::tensor(tensor.dtype, Shape(tensor.shape.begin(), tensor.shape.end()));
    described.push_back(
        {name_of(graph, tensor.value), type.to_string(), tensor.layout != nullptr ? tensor.layout->name : ""});
  }
  return described;
}

StepReport describe(const Graph& graph, const Plan& plan, const Step& step, std::size_t region) {
  StepReport report{.backend = step.backend != nullptr ? step.backend->name : "core",
                    .reason = step.reason,
                    .inputs = describe(graph, plan, plan.inputs(step)),
                    .outputs = describe(graph, plan, plan.outputs(step)),
                    .region = region};
  if (step.node != nullptr) {
    report.op = step.node->op;
    report.nodes = step.node->origins;
  } else if (step.kind == Step::Kind::convert) {
    report.op = "Convert";
  } else {
    report.op = "Copy";
    const Place from = plan.tensors[plan.inputs(step)[0]].place;
    const Place to = plan.tensors[plan.outputs(step)[0]].place;
    report.reason = from == to ? "the value needs memory of its own"
                               : fmt::format("from {} to {}", place_name(from), place_name(to));
  }
  return report;
}

std::vector<StepReport::Operand> describe(const Graph& graph, std::span<const ValueId> values,
                                          std::span<const Value> real) {
  std::vector<StepReport::Operand> described;
  for (std::size_t position = 0; position < values.size(); ++position) {
    if (const ValueId value = values[position]; value != no_value) {
      described.push_back({name_of(graph, value), real[position].is_tensor() ? real[position].tensor().type_name()
                                                                             : graph.type(value).to_string()});
    }
  }
  return described;
}

StepReport describe(const Graph& graph, const Node& node, std::span<const Value> inputs, std::span<const Value> outputs,
                    std::size_t region) {
  return {
      node.op, "core", node.origins, "", describe(graph, node.inputs, inputs), describe(graph, node.outputs, outputs),
      region};
}

/// Reports leave omitted outputs out, so the numbering differs from the node's.
template <typename Operands>
std::size_t position_among(const Operands& outputs, std::size_t reported) {
  std::size_t position = 0;
  for (; outputs[position] == no_index || reported > 0; ++position) {
    reported -= outputs[position] != no_index ? 1 : 0;
  }
  return position;
}

}  // namespace

PlanReport describe_plan(const Program& program, std::span<const Value> inputs) {
  Context context = program.make_context();
  auto& state = RuntimeAccess::state(context);
  const auto schedule = [&]() -> const Schedule& { return *state.executors.front().compiled().main; };
  PlanReport report;
  state.watchers.plan = [&](std::size_t segment, const Plan& plan) {
    for (const Step& step : plan.steps) {
      if (step.kind != Step::Kind::wait) {
        report.steps.push_back(describe(schedule().graph(), plan, step, segment));
      }
    }
    report.arena_bytes = std::max(report.arena_bytes, plan.arena_bytes);
    report.live_peak_bytes = std::max(report.live_peak_bytes, plan.live_peak_bytes);
    return segment + 1 < schedule().segments().size();
  };
  state.watchers.core_operator = [&](std::size_t segment, const Node& node, std::span<const Value> read,
                                     std::span<const Value> made, auto /*start*/) {
    report.steps.push_back(describe(schedule().graph(), node, read, made, segment));
  };
  std::vector<Value> outputs(program.outputs().size());
  context.run(inputs, outputs);

  Executor& executor = state.executors.front();
  for (const InputSymbol& input : executor.compiled().symbols.inputs) {
    if (const std::int64_t size = executor.bindings()[input.symbol.symbol()->id]; !input.label.empty() && size >= 0) {
      report.dims.emplace(input.label, size);
    }
  }
  return report;
}

void observe(Context& context, std::function<void(const StepEvent&)> observer) {
  auto& state = RuntimeAccess::state(context);
  if (!observer) {
    state.watchers = {};
    return;
  }
  const auto graph = [&state]() -> const Graph& { return state.executors.front().compiled().main->graph(); };
  // Describing a step between two kernels would evict what they share from the caches, so a plan's are made ahead.
  const auto reports = std::make_shared<std::vector<StepReport>>();
  state.watchers.plan = [graph, reports](std::size_t segment, const Plan& plan) {
    reports->clear();
    for (const Step& step : plan.steps) {
      reports->push_back(step.kind != Step::Kind::wait ? describe(graph(), plan, step, segment) : StepReport());
    }
    return true;
  };
  state.watchers.step = [reports, observer](std::size_t /*segment*/, const FinishedStep& finished) {
    const auto read = [&](std::size_t output) {
      return finished.read(position_among(finished.plan.outputs(finished.step), output));
    };
    observer({(*reports)[&finished.step - finished.plan.steps.data()], finished.start, finished.end, std::cref(read)});
  };
  state.watchers.core_operator = [graph, observer = std::move(observer)](
                                     std::size_t segment, const Node& node, std::span<const Value> inputs,
                                     std::span<const Value> outputs, std::chrono::steady_clock::time_point start) {
    const auto end = std::chrono::steady_clock::now();
    const auto read = [&](std::size_t output) {
      const Value& value = outputs[position_among(node.outputs, output)];
      return value.is_tensor() ? Value(value.tensor().clone()) : value;
    };
    observer({describe(graph(), node, inputs, outputs, segment), start, end, read});
  };
}

void on_progress(Runtime& runtime, std::function<void(double)> report) {
  RuntimeAccess::platform(runtime).progress = std::move(report);
}

}  // namespace tenon
