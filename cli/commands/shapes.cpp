// `tenon shapes`: validates a model and infers its types, with no backend.
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "core/infer/faults.hpp"
#include "core/report/shapes_report.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

/// Ends with what a reader looks for first, which stays on the screen.
std::string as_text(const TypedGraph& typed) {
  const Graph& graph = typed.graph;
  std::string text;
  const auto add_section = [&](std::string_view title, const Table& table) {
    if (const std::string rows = table.to_string(); !rows.empty()) {
      text += fmt::format("{}{}\n{}", text.empty() ? "" : "\n", title, rows);
    }
  };

  Table values("lll", "  ");
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != no_value && !graph.values[output].name.empty()) {
        values.add({graph.values[output].name, node.op, graph.type(output).to_string()});
      }
    }
  }
  add_section("Values", values);

  Table inputs("lll", "  ");
  for (const ValueId input : graph.inputs) {
    inputs.add(
        {graph.values[input].name, graph.type(input).to_string(), graph.type(input).constant ? "has a default" : ""});
  }
  add_section("Inputs", inputs);

  Table outputs("ll", "  ");
  for (const ValueId output : graph.outputs) {
    outputs.add({graph.values[output].name, graph.type(output).to_string()});
  }
  add_section("Outputs", outputs);

  Table labels("ll", "  ");
  for (const InputSymbol* alias : aliases(typed)) {
    labels.add({alias->symbol.to_string(), fmt::format("is the file's \"{}\"", alias->label)});
  }
  add_section("Aliases", labels);

  Table assumed("l", "  ");
  for (const std::string& assumption : assumptions(typed)) {
    assumed.add({assumption});
  }
  add_section("Assumed by these sizes; other feeds run too", assumed);

  Table conditions("ll", "  ");
  for (const InputCondition& condition : input_conditions(typed)) {
    conditions.add({condition.text, "from " + condition.node});
  }
  add_section("Conditions on the inputs", conditions);
  return text;
}

void run_shapes(const Arguments& arguments) {
  Config config = config_from(arguments);
  config.map_model_files = true;  // Inference reads few of the weights, and the command ends at once.
  const InferredModel model(arguments.text("MODEL"), config);
  for (const std::string& warning : model.typed().warnings) {
    if (config.log_level <= LogLevel::warning) {
      report("warning", warning);
    }
  }
  print(arguments.has("--json") ? document(as_json(model.typed())) : as_text(model.typed()));
}

}  // namespace

Command shapes_command() {
  return {.name = "shapes",
          .summary = "Validate a model, and print the type of each value",
          .details = R"(No backend is loaded. Sizes are numbers, or Python expressions of the inputs'
dimensions. The conditions that the model puts on those come last.

Example:
  tenon shapes model.onnx --dim batch=1 --json)",
          .options = with_model_options({json_option()}),
          .run = run_shapes};
}

}  // namespace tenon::cli
