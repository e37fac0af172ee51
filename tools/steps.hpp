// The steps of a plan, in words and as JSON.
#pragma once

#include <string>
#include <vector>

#include "core/execute/inspect.hpp"
#include "tools/json.hpp"

namespace tenon::tools {

/// The types, each with its layout if it has one, as in "float32[1, 8]{blocked}, float32[8]".
std::string operand_types(const std::vector<StepReport::Operand>& operands);

/// The first of the step's nodes and how many follow. If none has a name, the value that it makes.
std::string step_label(const StepReport& step);

Json as_json(const PlanReport& plan);

}  // namespace tenon::tools
