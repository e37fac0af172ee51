// Attributes as a user writes them, in the kinds that an operator's schema wants.
#pragma once

#include "core/ops/definition.hpp"
#include "tenon/eager.hpp"

namespace tenon {

/// Null if the operator has no such attribute.
const AttributeSchema* schema_of(const Definition& definition, std::string_view name);

Attributes attributes_for(const Definition& definition, const NamedAttributes& given);

}  // namespace tenon
