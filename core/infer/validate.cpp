#include "core/infer/validate.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <string>

#include "core/graph/suggestion.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Whether a value of one kind may stand for another: sparse tensors are read as dense ones.
bool serves_as(tenon_attribute_kind given, tenon_attribute_kind wanted) {
  return given == wanted || (given == TENON_ATTRIBUTE_SPARSE_TENSOR && wanted == TENON_ATTRIBUTE_TENSOR);
}

void validate_attribute(const AttributeSchema& schema, const Attribute& given) {
  if (!serves_as(given.kind(), schema.kind)) {
    invalid("attribute {} must be {}, got {}", schema.name, describe(schema.kind), describe(given.kind()));
  }
  const std::vector<std::string>* words = given.values<std::string>();
  if (schema.choices.empty() || words == nullptr) {
    return;
  }
  for (const std::string& word : *words) {
    if (std::ranges::find(schema.choices, word) == schema.choices.end()) {
      invalid("attribute {} must be one of {}, got \"{}\"", schema.name, fmt::join(schema.choices, ", "), word);
    }
  }
}

void validate_count(std::string_view side, const std::vector<Operand>& operands, std::size_t count) {
  const bool is_unbounded = !operands.empty() && operands.back().is_variadic;
  if (!is_unbounded && count > operands.size()) {
    invalid("takes at most {} {}s, got {}", operands.size(), side, count);
  }
  for (std::size_t position = count; position < operands.size(); ++position) {
    if (!operands[position].is_optional) {
      invalid("{} {} ({}) is required, but missing", side, position, operands[position].name);
    }
  }
}

void validate_input(const Operand& operand, const ValueType& type) {
  if (operand.holds == Operand::Holds::tensor && !type.is_tensor()) {
    invalid("input {} must be a tensor, got {}", operand.name, type.to_string());
  }
  if (operand.holds == Operand::Holds::sequence && (!type.is_sequence || type.is_optional || type.has_maps())) {
    invalid("input {} must be a sequence{}, got {}", operand.name, type.has_maps() ? " of tensors" : "",
            type.to_string());
  }
  if (operand.holds == Operand::Holds::map && (!type.has_maps() || type.is_sequence || type.is_optional)) {
    invalid("input {} must be a map, got {}", operand.name, type.to_string());
  }
  if (!operand.types.contains(type.dtype)) {
    invalid("input {} must be {}, got {}", operand.name, operand.types.to_string(), type.dtype);
  }
  if (operand.is_mutated && type.constant) {
    invalid("input {} is written to, so it cannot be a constant", operand.name);
  }
}

/// The position of the first input that has the variable.
std::optional<std::size_t> first_with_variable(const Signature& signature, std::span<const ValueType* const> inputs,
                                               const std::string& variable) {
  for (std::size_t position = 0; position < inputs.size() && !variable.empty(); ++position) {
    if (inputs[position] != nullptr && signature.input(position)->variable == variable) {
      return position;
    }
  }
  return std::nullopt;
}

}  // namespace

void validate_attributes(const Definition& definition, Attributes& attributes) {
  for (const auto& [name, given] : attributes) {
    const auto schema = std::ranges::find(definition.attributes, name, &AttributeSchema::name);
    if (schema == definition.attributes.end()) {
      std::vector<std::string> known;
      known.reserve(definition.attributes.size());
      for (const AttributeSchema& other : definition.attributes) {
        known.push_back(other.name);
      }
      invalid("has no attribute \"{}\"{}", name, suggestion(name, known));
    }
    validate_attribute(*schema, given);
  }
  for (const AttributeSchema& schema : definition.attributes) {
    if (attributes.has(schema.name)) {
      continue;
    }
    if (schema.is_required) {
      invalid("attribute {} is required, but missing", schema.name);
    }
    if (schema.fallback) {
      attributes.set(schema.name, *schema.fallback);
    }
  }
}

std::vector<ValueType> validate_operands(const Definition& definition, std::span<const ValueType* const> inputs,
                                         std::size_t output_count) {
  const Signature& signature = definition.signature;
  validate_count("input", signature.inputs, inputs.size());
  validate_count("output", signature.outputs, output_count);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const Operand& operand = *signature.input(position);
    if (inputs[position] == nullptr) {
      if (!operand.is_optional || (operand.is_variadic && definition.execution != Execution::core)) {
        invalid("input {} ({}) is required, but missing", position, operand.name);
      }
      continue;
    }
    validate_input(operand, *inputs[position]);
    const std::optional<std::size_t> first = first_with_variable(signature, inputs, operand.variable);
    if (first && inputs[*first]->dtype != inputs[position]->dtype) {
      invalid("the element types of inputs {} ({}) and {} ({}) must match, got {} and {}", *first,
              signature.input(*first)->name, position, operand.name, inputs[*first]->dtype, inputs[position]->dtype);
    }
  }

  std::vector<ValueType> outputs(output_count);
  for (std::size_t position = 0; position < output_count; ++position) {
    const Operand& operand = *signature.output(position);
    const std::optional<std::size_t> first = first_with_variable(signature, inputs, operand.variable);
    outputs[position].dtype = first ? inputs[*first]->dtype : operand.types.only().value_or(DType::none);
    outputs[position].is_sequence = operand.holds == Operand::Holds::sequence;
  }
  return outputs;
}

void validate_results(const Definition& definition, const Node& node, std::span<const ValueType> outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Operand& operand = *definition.signature.output(position);
    if (node.outputs[position] == no_value) {
      continue;
    }
    if (outputs[position].dtype == DType::none) {
      invalid("neither the signature nor the rule gives the element type of output {}", operand.name);
    }
    if (!operand.types.contains(outputs[position].dtype)) {
      invalid("output {} must be {}, got {}", operand.name, operand.types.to_string(), outputs[position].dtype);
    }
  }
}

}  // namespace tenon
