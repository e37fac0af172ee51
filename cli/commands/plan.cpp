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

bool has_subgraphs(const PlanReport& plan, std::size_t index) {
  return index + 1 < plan.steps.size() && plan.steps[index + 1].parent == index;
}

bool are_in_one_graph(const StepReport& left, const StepReport& right) {
  return left.parent == right.parent && left.subgraph == right.subgraph;
}

bool starts_subgraph(const PlanReport& plan, std::size_t index) {
  const StepReport& step = plan.steps[index];
  if (!step.parent) {
    return false;
  }
  std::size_t previous = index - 1;
  while (previous != step.parent && plan.steps[previous].parent != step.parent) {
    previous = plan.steps[previous].parent.value();
  }
  return !are_in_one_graph(plan.steps[previous], step);
}

std::string subgraph_title(const StepReport& step) { return step.subgraph + (step.is_reached ? "" : " (not reached)"); }

std::string as_text(const PlanReport& plan) {
  Table table("rlllll");
  table.add({"Step", "Operator", "Backend", "Nodes", "Outputs", "Why there"});
  std::map<std::string, std::size_t> steps_by_backend;
  std::size_t unreached = 0;
  std::vector<std::string> indents;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const StepReport& step = plan.steps[index];
    const std::string& indent = indents.emplace_back(step.parent ? indents[*step.parent] + "  " : "");
    if (starts_subgraph(plan, index)) {
      table.add({"--", "", "", fmt::format("{} of step {}", subgraph_title(step), step.parent.value())});
    } else if (index > 0 && are_in_one_graph(plan.steps[index - 1], step) && !has_subgraphs(plan, index) &&
               step.segment != plan.steps[index - 1].segment) {
      table.add({"--", "", "", "sizes depend on data"});
    }
    table.add({std::to_string(index), indent + step.op, backend_label(step), step_label(step),
               operand_types(step.outputs), step.reason});
    ++(step.is_reached ? steps_by_backend[step.backend] : unreached);
  }

  std::vector<std::string> shares;
  shares.reserve(steps_by_backend.size());
  for (const auto& [backend, count] : steps_by_backend) {
    shares.push_back(fmt::format("{} on {}", count, backend));
  }
  if (unreached > 0) {
    shares.push_back(fmt::format("{} not reached", unreached));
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

class DotWriter {
 public:
  explicit DotWriter(const PlanReport& plan) : plan_(plan) {}

  std::string write(const Program& program) {
    Makers makers;
    for (std::size_t index = 0; index < program.inputs().size(); ++index) {
      if (const ValueInfo& input = program.inputs()[index]; !input.has_default) {
        makers[input.name] = add_end(fmt::format("input{}", index), input);
      }
    }
    while (next_ < plan_.steps.size()) {
      add_step(makers);
    }
    for (std::size_t index = 0; index < program.outputs().size(); ++index) {
      const ValueInfo& output = program.outputs()[index];
      connect(makers, output.name, add_end(fmt::format("output{}", index), output), "");
    }
    // An edge inside a cluster would draw both its ends into it.
    return "digraph plan {\n  node [shape=box, style=filled, colorscheme=pastel28, fillcolor=white];\n" + nodes_ +
           edges_ + "}\n";
  }

 private:
  /// For each value, the node that makes it.
  using Makers = std::map<std::string, std::string>;

  void connect(const Makers& makers, const std::string& value, const std::string& reader, const std::string& label) {
    if (const auto maker = makers.find(value); maker != makers.end()) {
      edges_ += fmt::format("  {} -> {} [label={}];\n", maker->second, reader, dot_label({label}));
    }
  }

  std::string add_end(const std::string& id, const ValueInfo& value) {
    nodes_ += fmt::format("  {} [shape=ellipse, style=solid, label={}];\n", id, dot_label({value.name}));
    return id;
  }

  void add_step(Makers& makers) {
    constexpr std::size_t colour_count = 8;
    const std::size_t index = next_++;
    const StepReport& step = plan_.steps[index];
    const std::string id = fmt::format("step{}", index);
    const std::size_t colour = colours_.try_emplace(step.backend, colours_.size() % colour_count).first->second + 1;
    nodes_ += fmt::format("  {} [fillcolor={}, label={}];\n", id, colour,
                          dot_label({step.op + " on " + step.backend, step_label(step)}));
    for (const StepReport::Operand& input : step.inputs) {
      connect(makers, input.name, id, operand_types({input}));
    }
    while (next_ < plan_.steps.size() && plan_.steps[next_].parent == index) {
      add_subgraph(makers, id);
    }
    for (const StepReport::Operand& output : step.outputs) {
      makers[output.name] = id;
    }
  }

  /// It sees the values around it, and they do not see its own.
  void add_subgraph(Makers makers, const std::string& owner) {
    const StepReport& first = plan_.steps[next_];
    nodes_ += fmt::format("  subgraph cluster{} {{\n  label={};\n", next_, dot_label({subgraph_title(first)}));
    std::size_t last = next_;
    while (next_ < plan_.steps.size() && are_in_one_graph(plan_.steps[next_], first)) {
      last = next_;
      add_step(makers);
    }
    nodes_ += "  }\n";
    edges_ += fmt::format("  step{} -> {} [style=dashed];\n", last, owner);
  }

  const PlanReport& plan_;
  std::size_t next_ = 0;
  std::map<std::string, std::size_t> colours_;
  std::string nodes_;
  std::string edges_;
};

void run_plan(const Arguments& arguments) {
  const Config config = config_from(arguments);
  const Program program = load_program(arguments.text("MODEL"), config);
  const PlanReport plan = describe_plan(program, given_or_random_feeds(arguments, config, program).front());
  if (arguments.has("--dot")) {
    print(DotWriter(plan).write(program));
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
