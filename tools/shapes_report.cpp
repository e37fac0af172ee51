#include "tools/shapes_report.hpp"

#include "core/infer/faults.hpp"

namespace tenon::tools {
namespace {

/// In a sequence, a negative size is one in which the tensors may differ.
bool is_known(const Dim& size, const SymbolTable& symbols) {
  return size.is_constant() ? size.constant() >= 0 : symbols.is_expressible(size);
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

}  // namespace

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

std::set<std::string> assumptions(const TypedGraph& typed) {
  std::set<std::string> texts;
  for (const Condition& assumption : typed.assumptions) {
    texts.insert(simplest_terms(assumption));
  }
  return texts;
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
    conditions.push_back(Json::object({{"condition", condition.text}, {"source", condition.node}}));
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

}  // namespace tenon::tools
