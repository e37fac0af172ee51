// `tenon verify`: compares the chosen backends with `reference`, or with saved outputs.
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/comparison.hpp"
#include "cli/elements.hpp"
#include "cli/feeds.hpp"
#include "cli/model.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "cli/value_folders.hpp"
#include "core/execute/handles.hpp"
#include "core/report/plan_report.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

using Tolerance = std::optional<double>;

using Visitor = std::function<void(const StepEvent&, const std::string& name, const Value& output)>;

/// Runs the program, and visits each output of a step that has a name in the file.
std::vector<Value> run_observed(const Program& program, const Feed& feed, std::string label, const Visitor& visit) {
  const auto step_count = static_cast<double>(
      std::ranges::count_if(describe_plan(program, feed).steps, [](const StepReport& step) { return !step.parent; }));
  ProgressBar bar(std::move(label));
  double steps_done = 0;
  const auto visit_outputs = [&](const StepEvent& event) {
    for (std::size_t output = 0; output < event.outputs.size(); ++output) {
      const ValueId value = event.output_value(output);
      if (value != no_value && !event.schedule->graph().values[value].name.empty()) {
        visit(event, event.schedule->graph().values[value].name, event.outputs[output]);
      }
    }
    bar.update(++steps_done / step_count);
  };
  const auto observer = observe({.on_step = visit_outputs, .values = ObservedValues::outputs, .sees_subgraphs = false});
  std::vector<Value> outputs(program.outputs().size());
  program.make_context().run(feed, outputs);
  return outputs;
}

/// The same plugins and seed, on `reference` alone, with every pass off.
Config reference_config(Config config) {
  config.backends = {"reference"};
  config.isolate.clear();
  config.disabled_passes = {"all"};
  config.op_placement.clear();
  config.node_placement.clear();
  config.backend_settings.clear();
  config.compile_cache.clear();
  // The first load has said all that there is to say about the model.
  config.log_level = std::max(config.log_level, LogLevel::error);
  return config;
}

std::string step_in_words(const NodeEvent& step) {
  std::vector<std::string> names;
  for (const std::string& name : step.nodes) {
    if (!name.empty()) {
      names.push_back('"' + name + '"');
    }
  }
  if (names.empty()) {
    return fmt::format("the {} node on {}", step.op, step.backend);
  }
  return fmt::format("node{} {} ({} on {})", names.size() > 1 ? "s" : "", fmt::join(names, ", "), step.op,
                     step.backend);
}

void throw_if_any(const std::vector<std::string>& faults, Error error) {
  for (const std::string& fault : faults) {
    error = with_detail(error, fault);
  }
  if (!faults.empty()) {
    throw Error(error);
  }
}

/// Throws an Error that lists the outputs that differ, after `cause`. Otherwise prints those that agree.
void judge(const Program& program, const std::vector<Value>& got, const std::vector<Value>& expected,
           Tolerance tolerance, std::string_view oracle, std::string_view cause = {}) {
  Table table("lll");
  std::vector<std::string> faults;
  for (std::size_t position = 0; position < got.size(); ++position) {
    const std::string& name = program.outputs()[position].name;
    table.add({name, type_of(got[position]), fmt::format("agrees with {}", oracle)});
    if (const auto found = difference(got[position], expected[position], tolerance)) {
      faults.push_back(fmt::format("output \"{}\": {}", name, *found));
    }
  }
  const Error error(Status::failed, "the results differ from " + printable(oracle));
  throw_if_any(faults, cause.empty() ? error : with_detail(error, cause));
  print(table.to_string());
}

std::vector<Value> run_plainly(const Program& program, const Feed& feed) {
  std::vector<Value> outputs(program.outputs().size());
  program.make_context().run(feed, outputs);
  return outputs;
}

void verify_against_reference(const Program& program, const Program& reference, const Feed& feed, Tolerance tolerance) {
  // Observing waits after each step, which could hide a race, so the outputs come from a plain call.
  const std::vector<Value> got = run_plainly(program, feed);

  std::map<std::string, Value> inner;
  const std::vector<Value> expected = run_observed(
      reference, feed, "Running reference",
      [&](const StepEvent& /*event*/, const std::string& name, const Value& output) { inner[name] = output; });

  std::string first;
  run_observed(program, feed, "Comparing", [&](const StepEvent& event, const std::string& name, const Value& output) {
    const auto wanted = inner.find(name);
    if (!first.empty() || wanted == inner.end()) {
      return;
    }
    if (const auto found = difference(output, wanted->second, tolerance)) {
      first = fmt::format("the first difference is at {}, in \"{}\": {}", step_in_words(event), wanted->first, *found);
    }
  });

  judge(program, got, expected, tolerance, "reference", first);
  if (!first.empty()) {
    report("warning", "the outputs agree, but not every value on the way; " + first);
  }
}

/// Agreement says nothing of a backend that ran no node.
void warn_if_first_backend_is_idle(const Program& program, const Feed& feed) {
  const Model& model = *RuntimeAccess::model(program);
  const std::string& first = model.platform()->plugins.backends().front().name;
  const std::vector<StepReport> steps = describe_plan(program, feed).steps;
  const auto ran_there = [&](const StepReport& step) { return step.is_reached && step.backend == first; };
  if (first != "reference" && std::ranges::none_of(steps, ran_there)) {
    report("warning", fmt::format("{} ran no node, so it was not tested; `tenon plan` says why", first));
  }
}

/// Takes each backend's `precision` out of the config, and says whether one of them was lower than float32.
bool remove_lower_precision(Config& config) {
  bool found = false;
  for (auto& [backend, settings] : config.backend_settings) {
    const auto precision = settings.extract("precision");
    found = found || (precision && precision.mapped() != "float32");
  }
  return found;
}

/// A lower precision is asked for, so it is measured. It is judged only by a tolerance that was given, and by whether
/// numbers stay numbers.
std::string measure_movement(const Program& lowered, const Program& full, const Feed& feed, Tolerance tolerance) {
  const std::vector<Value> got = run_plainly(lowered, feed);
  const std::vector<Value> expected = run_plainly(full, feed);
  Table table("ll");
  std::vector<std::string> faults;
  for (std::size_t position = 0; position < got.size(); ++position) {
    const std::string& name = full.outputs()[position].name;
    const Movement moved = movement(got[position], expected[position]);
    table.add({name, "the lower precision moved it " + moved.words});
    if (!moved.is_finite || (tolerance && difference(got[position], expected[position], tolerance))) {
      faults.push_back(fmt::format("output \"{}\" moved {}", name, moved.words));
    }
  }
  throw_if_any(faults, Error(Status::failed, "the lower precision moved the results too far"));
  return table.to_string();
}

void run_verify(const Arguments& arguments) {
  const Tolerance tolerance = arguments.number("--tolerance", 0, 1);
  const Config asked = config_from(arguments);
  Config config = asked;
  // It is loaded first, so that a bad precision is refused at once.
  const std::optional<Program> lowered =
      remove_lower_precision(config) ? std::optional(load_program(arguments.text("MODEL"), asked)) : std::nullopt;
  const Program program = load_program(arguments.text("MODEL"), config);
  const Feed feed = given_or_random_feeds(arguments, config, program).front();
  const std::string movements = lowered ? measure_movement(*lowered, program, feed, tolerance) : "";
  if (arguments.has("--expect")) {
    const std::vector<Value> expected = read_outputs(arguments.text("--expect"), program);
    judge(program, run_plainly(program, feed), expected, tolerance, "the saved outputs");
  } else {
    verify_against_reference(program, load_program(arguments.text("MODEL"), reference_config(config)), feed, tolerance);
  }
  print(movements);
  warn_if_first_backend_is_idle(program, feed);
}

}  // namespace

Command verify_command() {
  return {.name = "verify",
          .summary = "Compare the chosen backends with reference, or with saved outputs",
          .details = R"(The reference backend runs with every optimisation off. If an output differs,
the first node that differs is named, and the exit status is 1. With no input
given, the data is seeded and random. With a lower precision, this checks the
backends in float32, and then says how far that precision moved each output.

Examples:
  tenon verify model.onnx --backends cpu-onednn,reference
  tenon verify model.onnx --inputs data --expect data)",
          .options = with_model_options({
              input_option(),
              inputs_option(false),
              {"--expect", "DIR", "Compare with this folder's NAME.npy or output_N.pb files"},
              {"--tolerance", "X", "The relative error allowed in floats (default: by type; 1e-3 for float32)"},
          }),
          .run = run_verify};
}

}  // namespace tenon::cli
