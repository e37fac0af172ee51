// `tenon shapes`: validates a model and infers its types, with no backend.
#include <fmt/ranges.h>

#include <set>
#include <string>
#include <vector>

#include "core/infer/faults.hpp"
#include "shape_inference/fail.hpp"
#include "tools/command.hpp"
#include "tools/json.hpp"
#include "tools/model.hpp"
#include "tools/settings.hpp"
#include "tools/terminal.hpp"

namespace tenon::tools {
namespace {

/// In a sequence, a negative size is one in which the tensors may differ.
bool is_known(const Dim& size, const SymbolTable& symbols) {
  return size.is_constant() ? size.constant() >= 0 : symbols.is_expressible(size);
}

/// The names that stand for labels which are no identifiers.
std::vector<const InputSymbol*> aliases(const TypedGraph& typed) {
  std::vector<const InputSymbol*> found;
  for (const InputSymbol& input : typed.symbols.inputs) {
    const Symbol* symbol = input.symbol.symbol();
    if (symbol != nullptr && !input.label.empty() && symbol->name != input.label) {
      found.push_back(&input);
    }
  }
  return found;
}

/// What the expressions rest on. A feed that breaks one of these still runs, but may have other sizes.
std::set<std::string> assumptions(const TypedGraph& typed) {
  std::set<std::string> texts;
  for (const Condition& assumption : typed.assumptions) {
    texts.insert(simplest_terms(assumption));
  }
  return texts;
}

Json type_as_json(const ValueType& type, const SymbolTable& symbols) {
  Json shape;
  if (type.shape) {
    std::vector<Json> sizes;
    for (const Dim& size : *type.shape) {
      const Json known = size.is_constant() ? Json(size.constant()) : Json(size.to_string());
      sizes.push_back(is_known(size, symbols) ? known : Json());
    }
    shape = Json::array(sizes);
  }
  Json::Members members{{"dtype", type.dtype == DType::none ? Json() : name_of(type.dtype)}, {"shape", shape}};
  if (type.is_sequence) {
    members.emplace_back("sequence", true);
  }
  if (type.is_optional) {
    members.emplace_back("optional", true);
  }
  return Json::object(members);
}

Json names_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<Json> names;
  names.reserve(values.size());
  for (const ValueId value : values) {
    names.emplace_back(graph.values[value].name);
  }
  return Json::array(names);
}

Json as_json(const TypedGraph& typed) {
  Json::Members values;
  for (const GraphValue& value : typed.graph.values) {
    if (!value.name.empty()) {
      values.emplace_back(value.name, type_as_json(value.type, typed.symbols));
    }
  }
  std::vector<Json> conditions;
  for (const InputCondition& condition : input_conditions(typed)) {
    conditions.push_back(Json::object({{"condition", condition.text}, {"node", condition.node}}));
  }
  std::vector<Json> assumed;
  for (const std::string& assumption : assumptions(typed)) {
    assumed.emplace_back(assumption);
  }
  Json::Members labels;
  for (const InputSymbol* alias : aliases(typed)) {
    labels.emplace_back(alias->symbol.to_string(), alias->label);
  }
  return Json::object({{"inputs", names_of(typed.graph, typed.graph.inputs)},
                       {"outputs", names_of(typed.graph, typed.graph.outputs)},
                       {"conditions", Json::array(conditions)},
                       {"assumptions", Json::array(assumed)},
                       {"aliases", Json::object(labels)},
                       {"values", Json::object(values)}});
}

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

void run(const Arguments& arguments) {
  const Config config = config_from(arguments);
  const InferredModel model(arguments.text("MODEL"), config);
  for (const std::string& warning : model.typed().warnings) {
    if (config.log_level <= LogLevel::warning) {
      report("warning", warning);
    }
  }
  print(arguments.has("--json") ? as_json(model.typed()).document() : as_text(model.typed()));
}

Command describe() {
  return {.name = "shapes",
          .summary = "Validate a model, and print the type of each value",
          .details = R"(No backend is loaded. Sizes are numbers, or Python expressions of the inputs'
dimensions. The conditions that the model puts on those come last.

Example:
  tenon shapes model.onnx --dim batch=1 --json)",
          .options = with_model_options({json_option()}),
          .run = run};
}

const Registration registration(describe);

}  // namespace
}  // namespace tenon::tools
