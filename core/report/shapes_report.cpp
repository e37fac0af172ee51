#include "core/report/shapes_report.hpp"

#include "core/infer/faults.hpp"
#include "core/onnx/import.hpp"

namespace tenon {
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
    shape = sizes;
  }
  Json members{{"dtype", type.dtype == DType::none ? Json() : Json(name_of(type.dtype))}, {"shape", shape}};
  if (type.has_maps()) {
    members["key_dtype"] = name_of(type.key_dtype);
  }
  if (type.is_sequence) {
    members["sequence"] = true;
  }
  if (type.is_optional) {
    members["optional"] = true;
  }
  return members;
}

Json names_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<Json> names;
  names.reserve(values.size());
  for (const ValueId value : values) {
    names.emplace_back(graph.values[value].name);
  }
  return names;
}

}  // namespace

InferredModel::InferredModel(const std::filesystem::path& file, Config config)
    : config_(std::move(config)), host_(1, config_.log_level, {}, config_.log_callback), plugins_(host_, config_) {
  plugins_.load_configured();
  try {
    ModelFiles files{config_.map_model_files ? FileAccess::map : FileAccess::snapshot};
    typed_ = infer(import_onnx(file, plugins_.operators(), config_.limits, files), plugins_.operators(), config_.dims,
                   {}, config_.limits);
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  }
}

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
  Json::object_t values;  // Appending to it, unlike inserting, does not search it.
  for (const GraphValue& value : typed.graph.values) {
    if (!value.name.empty()) {
      values.emplace_back(value.name, type_as_json(value.type, typed.symbols));
    }
  }
  std::vector<Json> conditions;
  for (const InputCondition& condition : input_conditions(typed)) {
    conditions.push_back(Json::object({{"condition", condition.text}, {"source", condition.node}}));
  }
  Json::object_t labels;
  for (const InputSymbol* alias : aliases(typed)) {
    labels.emplace_back(alias->symbol.to_string(), alias->label);
  }
  return Json::object({{"inputs", names_of(typed.graph, typed.graph.inputs)},
                       {"outputs", names_of(typed.graph, typed.graph.outputs)},
                       {"conditions", conditions},
                       {"assumptions", assumptions(typed)},
                       {"aliases", labels},
                       {"values", values}});
}

}  // namespace tenon
