// Describes steps for tables and messages.
#include "tools/steps.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tenon::tools {
namespace {

Json operands_as_json(const std::vector<StepReport::Operand>& operands) {
  std::vector<Json> items;
  items.reserve(operands.size());
  for (const StepReport::Operand& operand : operands) {
    const Json layout = operand.layout.empty() ? Json() : operand.layout;
    items.push_back(Json::object({{"name", operand.name}, {"type", operand.type}, {"layout", layout}}));
  }
  return Json::array(items);
}

}  // namespace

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
                                  {"nodes", Json::strings(step.nodes)},
                                  {"reason", step.reason.empty() ? Json() : step.reason},
                                  {"segment", step.region},
                                  {"inputs", operands_as_json(step.inputs)},
                                  {"outputs", operands_as_json(step.outputs)}}));
  }
  return Json::object({{"dims", Json::object({plan.dims.begin(), plan.dims.end()})},
                       {"arena_bytes", plan.arena_bytes},
                       {"live_peak_bytes", plan.live_peak_bytes},
                       {"steps", Json::array(steps)}});
}

}  // namespace tenon::tools
