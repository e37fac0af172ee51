// Describes steps for tables and messages.
#include "tools/steps.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tenon::tools {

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

}  // namespace tenon::tools
