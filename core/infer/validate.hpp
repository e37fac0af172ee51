// Holds a node against its operator's schema: arity, attributes and element types.
#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/ops/definition.hpp"

namespace tenon {

/// Checks the attributes, and fills in their defaults.
void validate_attributes(const Definition& definition, Attributes& attributes);

/// Checks the operands, of which omitted inputs are null. Returns the outputs' types as far as the
/// signature settles them, which is how a rule receives them.
std::vector<ValueType> validate_operands(const Definition& definition, std::span<const ValueType* const> inputs,
                                         std::size_t output_count);

/// Checks the element types that a rule has chosen.
void validate_results(const Definition& definition, const Node& node, std::span<const ValueType> outputs);

}  // namespace tenon
