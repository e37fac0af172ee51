#include "core/eager/sparse/lowering.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/eager/sparse/parts.hpp"
#include "core/infer/node_inferer.hpp"

namespace tenon {
namespace {

bool may_have_shape(const ValueType& type, const Shape& wanted) {
  const auto may_match = [](const Dim& left, const Dim& right) { return equal(left, right).decide() != Truth::no; };
  return type.is_tensor() && (!type.shape || std::ranges::equal(*type.shape, wanted, may_match));
}

class Lowerer {
 public:
  Lowerer(const Session& session, std::span<const SparseForm* const> rejected)
      : inference_{operators_of(session), symbols_, nullptr, config_of(session).limits}, rejected_(rejected) {}

  std::shared_ptr<const Lowering> lower(const SparseCall& call) {
    Node whole{.domain = call.definition->domain,
               .op = call.definition->name,
               .opset = call.opset,
               .attributes = call.attributes};
    for (const SparseCall::Input& input : call.inputs) {
      whole.inputs.push_back(add_input(input));
      made_.inputs.push_back(components_of(whole.inputs.back()));
    }
    // An old form or an alias comes out as other nodes, each of which may have a sparse form.
    NodeInferer inferer(inference_, graph_, checks_);
    const std::vector<ValueId> outputs = inferer.add(std::move(whole), call.output_count);
    for (Node& node : inferer.take_nodes()) {
      if (!has_known_shapes(node)) {
        return nullptr;
      }
      if (std::ranges::none_of(node.inputs, [&](ValueId input) { return components_of(input).is_sparse(); })) {
        graph_.nodes.push_back(std::move(node));
      } else if (!apply_some_form(node)) {
        return nullptr;
      }
    }
    for (const ValueId output : outputs) {
      made_.outputs.push_back(components_of(output));
      made_.output_shapes.push_back(*constants_of(*graph_.type(output).shape));
    }
    return std::make_shared<const Lowering>(std::move(made_));
  }

 private:
  /// The types of the components of a sparse array of this type, which stores some number of values.
  std::vector<ValueType> component_types(StorageKind storage, const ValueType& whole) {
    const Dim count = symbols_.fresh({0, largest_size});
    Shape values = storage == StorageKind::csr ? Shape(1) : *whole.shape;
    values.front() = count;
    std::vector types{ValueType::tensor(whole.dtype, values), ValueType::tensor(DType::int64, Shape{count})};
    if (storage == StorageKind::csr) {
      types.push_back(ValueType::tensor(DType::int64, Shape{whole.shape->front() + 1}));
    }
    return types;
  }

  ValueId add_input(const SparseCall::Input& input) {
    if (input.dtype == DType::none) {
      return no_value;
    }
    const ValueType type = input.elements
                               ? ValueType::of(input.elements)
                               : ValueType::tensor(input.dtype, Shape(input.shape.begin(), input.shape.end()));
    const ValueId whole = graph_.add_value({}, type);
    if (input.storage != StorageKind::dense) {
      std::vector<ValueId> parts;
      for (ValueType& part : component_types(input.storage, type)) {
        parts.push_back(graph_.add_value({}, std::move(part)));
        borrowed_.insert(parts.back());
      }
      parts.resize(3, no_value);
      stand_ins_[whole] = {input.storage, parts[0], parts[1], parts[2]};
    }
    return whole;
  }

  Components components_of(ValueId value) const {
    const auto found = stand_ins_.find(value);
    return found != stand_ins_.end() ? found->second : Components::dense(value);
  }

  bool has_known_shapes(const Node& node) const {
    return std::ranges::all_of(node.outputs, [&](ValueId output) {
      const ValueType& type = graph_.type(output);
      return type.is_tensor() && type.shape && constants_of(*type.shape);
    });
  }

  bool apply_some_form(const Node& node) {
    std::vector<Components> inputs;
    for (std::size_t position = 0; position < node.inputs.size(); ++position) {
      inputs.push_back(components_of(node.inputs[position]));
      if (inputs.back().is_sparse() && node.definition->signature.input(position)->is_mutated) {
        return false;
      }
    }
    return std::ranges::any_of(inference_.registry.sparse_forms(node), [&](const SparseForm* form) {
      try {
        return std::ranges::find(rejected_, form) == rejected_.end() && apply(*form, node, inputs);
      } catch (const Error& fault) {
        const std::string owner = form->plugin.empty() ? "" : fmt::format(" in plugin \"{}\"", form->plugin);
        throw located(fmt::format("the sparse form of {}{}", node.op, owner), fault);
      }
    });
  }

  bool apply(const SparseForm& form, const Node& node, std::span<const Components> inputs) {
    NodeInferer inferer(inference_, graph_, checks_);
    const Lowered results = form.lower({inferer, node, inputs});
    if (!results) {
      return false;
    }
    for (Node& step : inferer.take_nodes()) {
      check_step(step);
      graph_.nodes.push_back(std::move(step));
    }
    for (std::size_t position = 0; position < node.outputs.size(); ++position) {
      check_result(position, results->at(position), ValueType(graph_.type(node.outputs[position])));
      stand_ins_[node.outputs[position]] = (*results)[position];
    }
    made_.forms.push_back(&form);
    return true;
  }

  void require_elements(ValueId value) const {
    if (stand_ins_.contains(value)) {
      failed("it reads a sparse input as if it were dense");
    }
  }

  void check_step(const Node& step) const {
    for (std::size_t position = 0; position < step.inputs.size(); ++position) {
      require_elements(step.inputs[position]);
      if (borrowed_.contains(step.inputs[position]) && step.definition->signature.input(position)->is_mutated) {
        failed("it has {} write to a component of a sparse input", step.op);
      }
    }
  }

  void check_result(std::size_t position, const Components& result, const ValueType& whole) {
    std::vector<ValueType> wanted{whole};
    if (result.is_sparse()) {
      require_storable(result.storage, whole.dtype, *constants_of(*whole.shape));
      wanted = component_types(result.storage, whole);
    }
    const std::array given{result.values, result.indices, result.offsets};
    constexpr std::array names{"values", "indices", "offsets"};
    for (std::size_t part = 0; part < given.size(); ++part) {
      if ((given[part] != no_value) != (part < wanted.size())) {
        failed("output {} is {}, so it must have {}{}", position, format_as(result.storage),
               part < wanted.size() ? "" : "no ", names[part]);
      }
      if (given[part] == no_value) {
        continue;
      }
      require_elements(given[part]);
      const ValueType& type = graph_.type(given[part]);
      if (type.dtype != wanted[part].dtype || !may_have_shape(type, *wanted[part].shape)) {
        failed("the {} of output {} must be {}, got {}", names[part], position, wanted[part].to_string(),
               type.to_string());
      }
    }
  }

  SymbolTable symbols_;
  const Inference inference_;
  std::span<const SparseForm* const> rejected_;
  CheckList checks_;  ///< Unread: each dense call checks its own concrete sizes.
  Lowering made_;
  Graph& graph_ = made_.graph;
  /// What takes the place of each value that no dense call makes.
  std::map<ValueId, Components> stand_ins_;
  /// The components of the sparse inputs.
  std::set<ValueId> borrowed_;
};

}  // namespace

bool SparseCall::Input::operator==(const Input& other) const {
  const bool same_elements =
      elements && other.elements ? elements->same_as(*other.elements) : elements == other.elements;
  return dtype == other.dtype && storage == other.storage && shape == other.shape && same_elements;
}

std::shared_ptr<const Lowering> lower(const SparseCall& call, const Session& session,
                                      std::span<const SparseForm* const> rejected) {
  return Lowerer(session, rejected).lower(call);
}

}  // namespace tenon
