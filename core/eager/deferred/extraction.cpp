#include "core/eager/deferred/extraction.hpp"

#include <algorithm>

#include "core/graph/unique_names.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {
namespace {

class Extractor {
 public:
  Extractor(const Graph& recorded, const Boundaries& ends)
      : recorded_(recorded), here_(recorded.values.size(), no_value) {
    for (const auto& [name, value] : ends.names) {
      chosen_.emplace(value, names_.claim(name));
    }
  }

  Graph extract(const Boundaries& ends, std::vector<Node> nodes) {
    for (const auto& [input, declared] : ends.inputs) {
      model_.inputs.push_back(add(input, {}));
      model_.values.back().declared = std::make_shared<const DeclaredType>(declared);
    }
    for (Node& node : nodes) {
      for (ValueId& input : node.inputs) {
        input = input != no_value ? read(input) : no_value;
      }
      for (ValueId& output : node.outputs) {
        output = output != no_value ? add(output, node.name) : no_value;
      }
    }
    model_.nodes = std::move(nodes);
    for (const ValueId output : ends.outputs) {
      model_.outputs.push_back(read(output));
    }
    return std::move(model_);
  }

 private:
  ValueId add(ValueId value, const std::string& fallback_name) {
    const auto chosen = chosen_.find(value);
    const std::string& own = recorded_.values[value].name;
    const std::string& wanted = own.empty() ? fallback_name : own;
    here_[value] = model_.add_value(chosen != chosen_.end() ? chosen->second : names_.claim(wanted));
    return here_[value];
  }

  /// What no input and no earlier node gives is a constant.
  ValueId read(ValueId value) {
    if (here_[value] == no_value) {
      const ValueType& type = recorded_.type(value);
      add(value, is_float(type.dtype) && !type.shape->empty() ? "weight" : "");
      model_.values.back().type = type;
    }
    return here_[value];
  }

  const Graph& recorded_;
  Graph model_{.name = "trace"};
  std::vector<ValueId> here_;
  std::map<ValueId, std::string> chosen_;
  UniqueNames names_;
};

}  // namespace

Graph extract_model(const Graph& recorded, const Boundaries& ends, const OpRegistry& registry) {
  return Extractor(recorded, ends).extract(ends, needed_nodes(recorded, ends.outputs, registry));
}

}  // namespace tenon
