// What the `tenon` program sees of a Program, beyond the public API.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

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
  std::size_t region = 0;
};

struct PlanReport {
  std::vector<StepReport> steps;
  std::size_t arena_bytes = 0;
  /// The most bytes of the arena that are in use at any one step.
  std::size_t live_peak_bytes = 0;
  /// The size that each named input dimension has in this plan.
  std::map<std::string, std::int64_t> dims;
};

/// The plan for inputs like these, which are by position. It runs nothing unless a later region's
/// sizes depend on data, in which case it runs the model on them.
PlanReport describe_plan(const Program& program, std::span<const Value> inputs);

/// A step that has just run.
struct StepEvent {
  const StepReport& step;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  /// A dense copy in host memory of one of the step's outputs.
  std::function<Value(std::size_t output)> read_output;
};

/// Has the context report each step of the main graph from now on, waiting for devices after each.
void observe(Context& context, std::function<void(const StepEvent&)> observer);

/// Reports the fraction of a long load, or of preparing a plan, that is done. It may be empty.
void on_progress(Runtime& runtime, std::function<void(double)> report);

}  // namespace tenon
