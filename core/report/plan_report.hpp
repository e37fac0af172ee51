// The steps of a plan, as `tenon plan` and the Python package report them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/observe/observer.hpp"
#include "tenon/program.hpp"

namespace tenon {

struct StepReport {
  struct Operand {
    std::string name;    ///< The file's, or one made up as %N.
    std::string type;    ///< As in "float32[1, 64, 56, 56]".
    std::string layout;  ///< Empty for dense.
  };

  /// The operator or the fusion; "Copy" and "Convert" for the steps that the core inserts.
  std::string op;
  std::string backend;  ///< "core" for what costs no kernel.
  std::vector<std::string> nodes;
  /// Why it runs there, as in "cpu-onednn: float64 is not supported". Empty for the first backend's pick.
  std::string reason;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// Steps with the same number are planned together. A size that depends on data starts a new one.
  std::size_t segment = 0;
  /// For a step of a subgraph: the position of its If, Loop or Scan among the steps, and the attribute's name.
  std::optional<std::size_t> parent = std::nullopt;
  std::string subgraph = {};
  /// False in a subgraph that these inputs do not reach. Such a step is a placed node, whose sizes may be symbolic.
  bool is_reached = true;
  /// The implementation that the backend chose, as in "onednn, bfloat16". Empty if it does not say.
  std::string kernel = {};
};

struct PlanReport {
  /// Those of subgraphs follow their parent. A loop's are those of its first iteration.
  std::vector<StepReport> steps;
  std::size_t arena_bytes = 0;
  /// The most bytes of the arena that are in use at any one step.
  std::size_t live_peak_bytes = 0;
  /// The size that each named input dimension has in this plan.
  std::map<std::string, std::int64_t> dims;
};

/// The plan for inputs like these, which are by position. It runs nothing unless a later segment's
/// sizes depend on data, in which case it runs the model on them.
PlanReport describe_plan(const Program& program, std::span<const Value> inputs);

/// For a step of a graph that has just run.
StepReport describe_step(const StepEvent& event);

/// The types, each with its layout if it has one, as in "float32[1, 8]{blocked}, float32[8]".
std::string operand_types(const std::vector<StepReport::Operand>& operands);

/// With the kernel, as in "cpu-onednn (highway)".
std::string backend_label(const StepReport& step);

/// The first of the step's nodes and how many follow. If none has a name, the value that it makes.
std::string step_label(const StepReport& step);

nlohmann::ordered_json as_json(const PlanReport& plan);

}  // namespace tenon
