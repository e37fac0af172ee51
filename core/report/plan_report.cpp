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
                    .segment = segment,
                    .kernel = step.kernel ? step.kernel->description() : ""};
  if (step.node != nullptr) {
    report.nodes = step.node->origins;
  } else if (step.kind == Step::Kind::copy) {
    const Place from = plan.tensors[plan.inputs(step)[0]].place;
    const Place to = plan.tensors[plan.outputs(step)[0]].place;
    const bool compacts = plan.tensors[plan.inputs(step)[0]].has_gaps();
    report.reason = from == to
                        ? (compacts ? "a reader needs it without spare capacity" : "the value needs memory of its own")
                        : fmt::format("from {} to {}", place_name(from), place_name(to));
  }
  return report;
}

std::vector<StepReport::Operand> describe(const Graph& graph, std::span<const ValueId> values,
                                          std::span<const Value> actual) {
  std::vector<StepReport::Operand> described;
  for (std::size_t position = 0; position < values.size(); ++position) {
    if (const ValueId value = values[position]; value != no_value) {
      described.push_back({value_name(graph, value), position < actual.size() && actual[position].is_tensor()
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

/// For a node that has no plan.
StepReport describe(const Graph& graph, const Operation& operation, std::size_t segment) {
  const Node& node = operation.node();
  const Backend* backend = operation.choice().backend;
  return {.op = node.op,
          .backend = backend != nullptr ? backend->name : "core",
          .nodes = node.origins,
          .reason = operation.reason(),
          .inputs = describe(graph, node.inputs, {}),
          .outputs = describe(graph, node.outputs, {}),
          .segment = segment,
          .is_reached = false};
}

/// Keeps what each segment first did in a run, and then lists that in the order of the graphs.
class PlanRecorder {
 public:
  void add_plan(const Schedule& schedule, std::size_t segment, const Plan& plan) {
    const auto [entry, is_new] = steps_.try_emplace(&schedule.segments()[segment]);
    for (const Step& step : is_new ? std::span(plan.steps) : std::span<const Step>()) {
      if (step.kind != Step::Kind::wait) {
        entry->second.push_back(describe(schedule.graph(), plan, step, segment));
      }
    }
    report_.arena_bytes = std::max(report_.arena_bytes, plan.arena_bytes);
    report_.live_peak_bytes = std::max(report_.live_peak_bytes, plan.live_peak_bytes);
  }

  void add_event(const StepEvent& event) {
    if (event.plan != nullptr) {
      add_plan(*event.schedule, event.segment, *event.plan);
    } else if (const auto [entry, is_new] = steps_.try_emplace(&event.schedule->segments()[event.segment]); is_new) {
      entry->second.push_back(describe_step(event));
    }
  }

  PlanReport finish(const Schedule& main) {
    list(main, std::nullopt, "");
    return std::move(report_);
  }

 private:
  void list(const Schedule& schedule, std::optional<std::size_t> parent, const std::string& subgraph) {
    const bool is_reached =
        std::ranges::any_of(schedule.segments(), [&](const Segment& segment) { return steps_.contains(&segment); });
    for (std::size_t position = 0; position < schedule.segments().size(); ++position) {
      const Segment& segment = schedule.segments()[position];
      std::vector<StepReport>& steps = steps_[&segment];
      for (std::size_t operation = segment.begin; !is_reached && operation < segment.end; ++operation) {
        steps.push_back(describe(schedule.graph(), schedule.operation(operation), position));
      }
      for (StepReport& step : steps) {
        step.parent = parent;
        step.subgraph = subgraph;
        report_.steps.push_back(std::move(step));
      }
      const std::size_t owner = report_.steps.size() - 1;
      for (std::size_t index = 0; index < segment.subgraphs.size(); ++index) {
        if (segment.subgraphs[index]) {
          list(*segment.subgraphs[index], owner, schedule.operation(segment.begin).node().subgraphs[index].name);
        }
      }
    }
  }

  std::map<const Segment*, std::vector<StepReport>> steps_;
  PlanReport report_;
};

}  // namespace

PlanReport describe_plan(const Program& program, std::span<const Value> inputs) {
  PlanRecorder recorder;
  const auto add_plan = [&](const Schedule& schedule, std::size_t segment, const Plan& plan) {
    recorder.add_plan(schedule, segment, plan);
    return segment + 1 < schedule.segments().size();
  };
  const auto observer =
      observe({.on_step = [&](const StepEvent& event) { recorder.add_event(event); }, .on_plan = add_plan});
  ExecutionContext context(RuntimeAccess::model(program));
  std::vector<Value> outputs(context.model->outputs().size());
  context.run(inputs, outputs);

  Executor& executor = context.executors.front();
  PlanReport report = recorder.finish(*executor.compiled().main);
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

std::string backend_label(const StepReport& step) {
  return step.kernel.empty() ? step.backend : fmt::format("{} ({})", step.backend, step.kernel);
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
                                  {"kernel", step.kernel.empty() ? Json() : Json(step.kernel)},
                                  {"nodes", step.nodes},
                                  {"reason", step.reason.empty() ? Json() : Json(step.reason)},
                                  {"segment", step.segment},
                                  {"parent", step.parent ? Json(*step.parent) : Json()},
                                  {"subgraph", step.parent ? Json(step.subgraph) : Json()},
                                  {"reached", step.is_reached},
                                  {"inputs", operands_as_json(step.inputs)},
                                  {"outputs", operands_as_json(step.outputs)}}));
  }
  return Json::object({{"dims", plan.dims},
                       {"arena_bytes", plan.arena_bytes},
                       {"live_peak_bytes", plan.live_peak_bytes},
                       {"steps", steps}});
}

}  // namespace tenon
