// A plan as a line of text.
#pragma once

#include <string>
#include <vector>

#include "core/report/plan_report.hpp"

namespace tenon::testing {

/// The operators of the steps, as in "Add Relu", or with their backends, as in "Add@foo Relu@reference".
inline std::string steps_of(const Program& program, std::vector<Value> inputs, bool with_backends = false) {
  inputs.resize(program.inputs().size());
  std::string text;
  for (const StepReport& step : describe_plan(program, inputs).steps) {
    text += (text.empty() ? "" : " ") + step.op + (with_backends ? "@" + step.backend : "");
  }
  return text;
}

}  // namespace tenon::testing
