// The plan that a GPU would run, made with none.
#pragma once

#include <string>
#include <vector>

#include "core/execute/ahead_of_time.hpp"
#include "core/execute/handles.hpp"

namespace tenon::testing {

/// As in "Copy Convert Conv+Relu Convert Copy Wait". A kernel of another backend reads as "Conv@reference".
inline std::string planned_steps(const Program& program, const std::vector<Value>& inputs) {
  ExecutionContext context(RuntimeAccess::model(program));
  const Executor& executor = context.executor_for(inputs);
  std::string text = executor.compiled().main->segments().size() > 1 ? " (the first of several segments)" : "";
  const auto list_steps = [&](const Schedule& /*schedule*/, std::size_t /*segment*/, const Plan& plan) {
    for (const Step& step : plan.steps) {
      switch (step.kind) {
        case Step::Kind::view: break;
        case Step::Kind::copy: text += " Copy"; break;
        case Step::Kind::convert: text += " Convert"; break;
        case Step::Kind::wait: text += " Wait"; break;
        case Step::Kind::kernel:
          text +=
              " " + std::string(step.kernel->node->op) + (step.backend->is_on_host() ? "@" + step.backend->name : "");
      }
    }
    return false;
  };
  std::vector<Value> outputs(program.outputs().size());
  const auto observer = observe({.on_plan = list_steps});
  context.run(inputs, outputs);
  return text.substr(1);
}

}  // namespace tenon::testing
