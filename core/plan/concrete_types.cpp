#include "core/plan/concrete_types.hpp"

#include "core/infer/dynamic_inferer.hpp"

namespace tenon {
namespace {

Integers evaluated(std::span<const Dim> sizes, Bindings bindings) {
  Integers numbers;
  numbers.reserve(sizes.size());
  for (const Dim& size : sizes) {
    numbers.push_back(size.evaluate(bindings));
  }
  return numbers;
}

std::vector<Dim> as_dims(const Integers& numbers) { return {numbers.begin(), numbers.end()}; }

}  // namespace

void ConcreteTypes::add_arrival(ValueId value, const Arrival& arrival) {
  known_.insert_or_assign(value, arrival.elements
                                     ? ValueType::of(arrival.elements)
                                     : ValueType::tensor(graph_.type(value).dtype, as_dims(arrival.shape)));
}

void ConcreteTypes::apply_rule(const Node& node) {
  std::vector<ValueType> types;
  std::vector<const ValueType*> inputs;
  types.reserve(node.inputs.size());
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    inputs.push_back(input == no_value ? nullptr : &types.emplace_back(type_with_elements(input)));
  }
  // A plan has any rank that the actual values give. The executor holds it to the runtime's limit.
  RuleResult result = infer_concrete(graph_, node, inputs, {.rank = SIZE_MAX});
  for (std::size_t position = 0; position < node.outputs.size(); ++position) {
    const ValueId output = node.outputs[position];
    if (output == no_value) {
      continue;
    }
    known_.insert_or_assign(output, std::move(result.outputs[position]));
    if (const std::optional<Integers> sizes = shape(output)) {
      bind_symbols(graph_.values[output], *sizes, bindings_);
      for (const std::size_t axis : graph_.values[output].defining_axes) {
        settled_.emplace_back(graph_.type(output).shape.value()[axis].symbol()->id, (*sizes)[axis]);
      }
    }
  }
  open_facts_ = std::move(result.facts);
}

std::optional<Integers> ConcreteTypes::shape(ValueId value) const {
  const auto known = known_.find(value);
  if (known == known_.end()) {
    std::optional<Integers> listed = shapes_ != nullptr ? shapes_->evaluate(value, bindings_) : std::nullopt;
    return listed ? std::move(listed) : evaluated(graph_.type(value).shape.value(), bindings_);
  }
  return known->second.shape ? constants_of(*known->second.shape) : std::nullopt;
}

ValueType ConcreteTypes::type(ValueId value) const {
  const ValueType& inferred = graph_.type(value);
  if (inferred.constant) {
    return inferred;
  }
  if (const auto known = known_.find(value); known != known_.end()) {
    return ValueType::tensor(inferred.dtype, known->second.shape);
  }
  Shape sizes;
  sizes.reserve(inferred.shape.value().size());
  for (const Dim& size : inferred.shape.value()) {
    sizes.emplace_back(size.evaluate(bindings_));
  }
  return ValueType::tensor(inferred.dtype, std::move(sizes));
}

ValueType ConcreteTypes::type_with_elements(ValueId value) const {
  const ValueType& inferred = graph_.type(value);
  const auto known = known_.find(value);
  ValueType concrete = known != known_.end() && !inferred.constant ? known->second : type(value);
  if (inferred.contents && !concrete.contents) {
    concrete.contents = as_dims(evaluated(*inferred.contents, bindings_));
  }
  return concrete;
}

std::vector<Fact> ConcreteTypes::facts(const Node& node) const {
  if (node.is_open) {
    return open_facts_;
  }
  std::vector<Fact> concrete = node.facts;
  for (Fact& fact : concrete) {
    for (Dim& value : fact.values) {
      value = value.evaluate(bindings_);
    }
  }
  return concrete;
}

ConstantPtr ConcreteTypes::elements(ValueId value) const {
  const ValueType known = type_with_elements(value);
  const Integers numbers = constants_of(known.contents.value_or(std::vector<Dim>())).value();
  return Constant::from_integers(known.dtype, shape(value).value(), numbers);
}

void ConcreteTypes::describe_partial(PlannedTensor& tensor) const {
  tensor.partial_type = std::make_shared<ValueType>(type(tensor.value));
  tensor.shape.clear();
  for (const Dim& size : tensor.partial_type->shape.value_or(Shape())) {
    tensor.shape.push_back(size.is_constant() ? size.constant() : TENON_UNKNOWN);
  }
}

bool ConcreteTypes::has_work(const Node& node) const {
  bool has_any = !node.fused && node.definition->has_effects();
  try {
    for (const ValueId output : node.outputs) {
      if (output == no_value) {
        continue;
      }
      const std::optional<Integers> sizes = shape(output);
      const std::int64_t count = sizes ? checked_count(*sizes) : 1;
      if (is_evaluated(node) && !graph_.type(output).constant && count > most_carried_elements) {
        unsupported("the result has more than {} elements", most_carried_elements);
      }
      has_any = has_any || count > 0;
    }
  } catch (const Error& fault) {
    throw kernel_fault(graph_, node, *this, fault);
  }
  return has_any;
}

}  // namespace tenon
