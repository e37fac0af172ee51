#include "core/autodiff/weights.hpp"

#include <algorithm>
#include <map>

#include "core/execute/handles.hpp"
#include "core/graph/suggestion.hpp"
#include "core/ops/gradients/backward.hpp"
#include "tenon/gradients.hpp"

namespace tenon {
namespace {

bool is_weight(const GraphValue& value) {
  return !value.name.empty() && value.type.constant && carries_gradient(value.type.dtype);
}

class WeightIndex {
 public:
  explicit WeightIndex(const Graph& graph) {
    for (ValueId value = 0; value < graph.values.size(); ++value) {
      if (is_weight(graph.values[value])) {
        values_.emplace(graph.values[value].name, value);
      }
    }
  }

  ValueId at(const std::string& name) const {
    if (const auto found = values_.find(name); found != values_.end()) {
      return found->second;
    }
    std::vector<std::string> names;
    std::ranges::transform(values_, std::back_inserter(names), [](const auto& entry) { return entry.first; });
    invalid("the model has no weight named \"{}\"{}", name, suggestion(name, names));
  }

 private:
  std::map<std::string, ValueId> values_;
};

/// A Program like this one, with its source edited. If that differs between variants, each is edited.
Program edited(const Program& program, const std::function<void(Graph&)>& edit) {
  const Model& model = *RuntimeAccess::model(program);
  Graph usual = model.source();
  edit(usual);
  SourceWriter write;
  if (model.source_writer()) {
    write = [edit, write_original = model.source_writer(), count = model.inputs().size()](Variant variant) {
      std::erase_if(variant.overridden, [count](std::size_t position) { return position >= count; });
      Graph source = write_original(variant);
      edit(source);
      return source;
    };
  }
  return RuntimeAccess::load(model.platform(), std::move(usual), std::move(write));
}

}  // namespace

void expose_weights(Graph& graph, std::span<const std::string> names) {
  const WeightIndex weights(graph);
  for (const std::string& name : names) {
    const ValueId value = weights.at(name);
    if (std::ranges::count(graph.inputs, value) > 0) {
      continue;
    }
    graph.inputs.push_back(value);
    // A file's hint about a constant would bind it as an input.
    const Constant& elements = *graph.type(value).constant;
    auto declared = std::make_shared<DeclaredType>(elements.dtype(), std::vector<DeclaredSize>());
    for (const std::int64_t size : elements.shape()) {
      declared->shape->push_back({.number = size});
    }
    graph.values[value].declared = std::move(declared);
  }
}

std::vector<std::string> weight_names(const Program& program) {
  std::vector<std::string> names;
  for (const GraphValue& value : RuntimeAccess::model(program)->source().values) {
    if (is_weight(value)) {
      names.push_back(value.name);
    }
  }
  return names;
}

Values weights(const Program& program) {
  Values copies;
  for (const GraphValue& value : RuntimeAccess::model(program)->source().values) {
    if (is_weight(value)) {
      copies.emplace(value.name, TensorAccess::of(value.type.constant).clone());
    }
  }
  return copies;
}

Program with_weight_inputs(const Program& program, const std::vector<std::string>& names) {
  return edited(program, [names](Graph& graph) { expose_weights(graph, names); });
}

Program with_weights(const Program& program, const Values& replacements) {
  const Graph& source = RuntimeAccess::model(program)->source();
  const WeightIndex index(source);
  std::map<std::string, ConstantPtr> constants;
  for (const auto& [name, value] : replacements) {
    const Constant& old = *source.type(index.at(name)).constant;
    if (!value.is_tensor() || value.tensor().dtype() != old.dtype() || value.tensor().shape() != old.shape()) {
      invalid("weight \"{}\" must be {}, got {}", name, source.type(index.at(name)).to_string(),
              value.is_tensor() ? value.tensor().type_name() : std::string(kind_of(value)));
    }
    constants.emplace(name, Constant::copy_of(old.dtype(), old.shape(), value.tensor().to_host().data()));
  }
  return edited(program, [constants = std::move(constants)](Graph& graph) {
    const WeightIndex weights(graph);
    for (const auto& [name, elements] : constants) {
      graph.values[weights.at(name)].type = ValueType::of(elements);
    }
  });
}

}  // namespace tenon
