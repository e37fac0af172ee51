#include "core/report/plan_report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include "core/execute/handles.hpp"
#include "core/report/json.hpp"

namespace tenon {
namespace {

std::string value_name(const Graph& graph, ValueId value) {
  return graph.values[value].name.empty() ? fmt::format("%{}", value) : graph.values[value].name;
}

std::string place_name(Place place) { return place != nullptr ? name_of(place) : "the host"; }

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
        {value_name(graph, tensor.value), type.to_string(), tensor.layout != nullptr ? tensor.layout->name : ""});
  }
  return described;
}

StepReport describe(const Graph& graph, const Plan& plan, const Step& step, std::size_t segment) {
  StepReport report{.op = step.op(),
                    .backend = step.backend_name(),
                    .reason = step.reason,
                    .inputs = describe(graph, plan, plan.inputs(step)),
                    .outputs = describe(graph, plan, plan.outputs(step)),
                    .segment = segment};
  if (step.node != nullptr) {
    report.nodes = step.node->origins;
  } else if (step.kind == Step::Kind::copy) {
    const Place from = plan.tensors[plan.inputs(step)[0]].place;
    const Place to = plan.tensors[plan.outputs(step)[0]].place;
    report.reason = from == to ? "the value needs memory of its own"
                               : fmt::format("from {} to {}", place_name(from), place_name(to));
  }
  return report;
}

std::vector<StepReport::Operand> describe(const Graph& graph, std::span<const ValueId> values,
                                          std::span<const Value> actual) {
  std::vector<StepReport::Operand> described;
  for (std::size_t position = 0; position < values.size(); ++position) {
    if (const ValueId value = values[position]; value != no_value) {
      described.push_back({value_name(graph, value), actual[position].is_tensor()
                                                         ? actual[position].tensor().type_name()
                                                         : graph.type(value).to_string()});
    }
  }
  return described;
}

Json operands_as_json(const std::vector<StepReport::Operand>& operands) {
  std::vector<Json> items;
  items.reserve(operands.size());
  for (const StepReport::Operand& operand : operands) {
    const Json layout = operand.layout.empty() ? Json() : Json(operand.layout);
    items.push_back(Json::object({{"name", operand.name}, {"type", operand.type}, {"layout", layout}}));
  }
  return items;
}

}  // namespace

PlanReport describe_plan(const Program& program, std::span<const Value> inputs) {
  PlanReport report;
  const auto add_core_operator = [&](const StepEvent& event) {
    if (event.step == nullptr) {
      report.steps.push_back(describe_step(event));
    }
  };
  const auto add_plan = [&](const Schedule& schedule, std::size_t segment, const Plan& plan) {
    for (const Step& step : plan.steps) {
      if (step.kind != Step::Kind::wait) {
        report.steps.push_back(describe(schedule.graph(), plan, step, segment));
      }
    }
    report.arena_bytes = std::max(report.arena_bytes, plan.arena_bytes);
    report.live_peak_bytes = std::max(report.live_peak_bytes, plan.live_peak_bytes);
    return segment + 1 < schedule.segments().size();
  };
  const auto observer = observe({.on_step = add_core_operator, .sees_subgraphs = false, .on_plan = add_plan});
  ExecutionContext context(RuntimeAccess::model(program));
  std::vector<Value> outputs(context.model->outputs().size());
  context.run(inputs, outputs);

  Executor& executor = context.executors.front();
  for (const InputSymbol& input : executor.compiled().symbols.inputs) {
    if (const std::int64_t size = executor.bindings()[input.symbol.symbol()->id]; !input.label.empty() && size >= 0) {
      report.dims.emplace(input.label, size);
    }
  }
  return report;
}

StepReport describe_step(const StepEvent& event) {
  const Graph& graph = event.schedule->graph();
  if (event.step != nullptr) {
    return describe(graph, *event.plan, *event.step, event.segment);
  }
  return {.op = event.op,
          .backend = event.backend,
          .nodes = event.nodes,
          .inputs = describe(graph, event.node->inputs, event.core_inputs),
          .outputs = describe(graph, event.node->outputs, event.core_outputs),
          .segment = event.segment};
}

std::string operand_types(const std::vector<StepReport::Operand>& operands) {
  std::string text;
  for (const StepReport::Operand& operand : operands) {
    text += text.empty() ? "" : ", ";
    text += operand.layout.empty() ? operand.type : fmt::format("{}{{{}}}", operand.type, operand.layout);
  }
  return text;
}

std::string step_label(const StepReport& step) {
  const auto named = std::ranges::find_if(step.nodes, [](const std::string& name) { return !name.empty(); });
  if (named == step.nodes.end()) {
    return step.outputs.empty() ? "" : "-> " + step.outputs.front().name;
  }
  return step.nodes.size() == 1 ? *named : fmt::format("{} +{}", *named, step.nodes.size() - 1);
}

Json as_json(const PlanReport& plan) {
  std::vector<Json> steps;
  steps.reserve(plan.steps.size());
  for (const StepReport& step : plan.steps) {
    steps.push_back(Json::object({{"op", step.op},
                                  {"backend", step.backend},
                                  {"nodes", step.nodes},
                                  {"reason", step.reason.empty() ? Json() : Json(step.reason)},
                                  {"segment", step.segment},
                                  {"inputs", operands_as_json(step.inputs)},
                                  {"outputs", operands_as_json(step.outputs)}}));
  }
  return Json::object({{"dims", plan.dims},
                       {"arena_bytes", plan.arena_bytes},
                       {"live_peak_bytes", plan.live_peak_bytes},
                       {"steps", steps}});
}

}  // namespace tenon
