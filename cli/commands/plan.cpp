// `tenon plan`: where each node runs and why, and the memory that a call takes.
#include <fmt/ranges.h>

#include <map>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/feeds.hpp"
#include "cli/model.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "core/report/json.hpp"
#include "core/report/plan_report.hpp"

namespace tenon::cli {
namespace {

std::string as_text(const PlanReport& plan) {
  Table table("rlllll");
  table.add({"Step", "Operator", "Backend", "Nodes", "Outputs", "Why there"});
  std::map<std::string, std::size_t> steps_by_backend;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const StepReport& step = plan.steps[index];
    if (index > 0 && step.segment != plan.steps[index - 1].segment) {
      table.add({"--", "", "", "sizes depend on data"});
    }
    table.add(
        {std::to_string(index), step.op, step.backend, step_label(step), operand_types(step.outputs), step.reason});
    ++steps_by_backend[step.backend];
  }

  std::vector<std::string> shares;
  shares.reserve(steps_by_backend.size());
  for (const auto& [backend, count] : steps_by_backend) {
    shares.push_back(fmt::format("{} on {}", count, backend));
  }
  std::vector<std::string> sizes;
  sizes.reserve(plan.dims.size());
  for (const auto& [name, size] : plan.dims) {
    sizes.push_back(fmt::format("{}={}", name, size));
  }
  Table totals("ll");
  totals.add({"Steps", shares.empty() ? "none" : fmt::to_string(fmt::join(shares, ", "))});
  totals.add({"Arena", fmt::format("{}, of which at most {} is live at once", format_bytes(plan.arena_bytes),
                                   format_bytes(plan.live_peak_bytes))});
  if (!sizes.empty()) {
    totals.add({"Sizes", fmt::to_string(fmt::join(sizes, ", "))});
  }
  return table.to_string() + '\n' + totals.to_string();
}

/// A DOT string that shows these lines as they are.
std::string dot_label(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    label += label.empty() ? "" : "\\n";
    for (const char letter : printable(line)) {
      label += letter == '"' || letter == '\\' ? "\\" : "";
      label += letter;
      label += letter == '&' ? "amp;" : "";
    }
  }
  return '"' + label + '"';
}

std::string as_dot(const PlanReport& plan, const Program& program) {
  constexpr std::size_t colour_count = 8;
  std::string text = "digraph plan {\n  node [shape=box, style=filled, colorscheme=pastel28, fillcolor=white];\n";
  std::map<std::string, std::string> makers;
  const auto connect = [&](const std::string& value, const std::string& reader, const std::string& label) {
    if (const auto maker = makers.find(value); maker != makers.end()) {
      text += fmt::format("  {} -> {} [label={}];\n", maker->second, reader, dot_label({label}));
    }
  };
  const auto add_end = [&](const std::string& id, const ValueInfo& value) {
    text += fmt::format("  {} [shape=ellipse, style=solid, label={}];\n", id, dot_label({value.name}));
    return id;
  };

  for (std::size_t index = 0; index < program.inputs().size(); ++index) {
    if (const ValueInfo& input = program.inputs()[index]; !input.has_default) {
      makers[input.name] = add_end(fmt::format("input{}", index), input);
    }
  }
  std::map<std::string, std::size_t> colours;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const StepReport& step = plan.steps[index];
    const std::string id = fmt::format("step{}", index);
    const std::size_t colour = colours.try_emplace(step.backend, colours.size() % colour_count).first->second + 1;
    text += fmt::format("  {} [fillcolor={}, label={}];\n", id, colour,
                        dot_label({step.op + " on " + step.backend, step_label(step)}));
    for (const StepReport::Operand& input : step.inputs) {
      connect(input.name, id, operand_types({input}));
    }
    for (const StepReport::Operand& output : step.outputs) {
      makers[output.name] = id;
    }
  }
  for (std::size_t index = 0; index < program.outputs().size(); ++index) {
    const ValueInfo& output = program.outputs()[index];
    connect(output.name, add_end(fmt::format("output{}", index), output), "");
  }
  return text + "}\n";
}

void run_plan(const Arguments& arguments) {
  const Config config = config_from(arguments);
  const Program program = load_program(arguments.text("MODEL"), config);
  const PlanReport plan = describe_plan(program, given_or_random_feeds(arguments, config, program).front());
  if (arguments.has("--dot")) {
    print(as_dot(plan, program));
  } else {
    print(arguments.has("--json") ? document(as_json(plan)) : as_text(plan));
  }
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .summary = "Show where each node runs and why, with fusions, copies and memory",
          .details = R"(A plan is for one set of input sizes: those of the inputs that are given, else
those that --dim pins, with defaults for the rest.

Examples:
  tenon plan model.onnx --dim batch=1 --backends cpu-onednn,reference
  tenon plan model.onnx --dot | dot -Tsvg > plan.svg)",
          .options = with_model_options({
              input_option(),
              inputs_option(false),
              json_option(),
              {.name = "--dot", .help = "Print a Graphviz graph", .excludes = "--json"},
          }),
          .run = run_plan};
}

}  // namespace tenon::cli
