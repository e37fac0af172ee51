#include "core/eager/named_attributes.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// Integers become floats where the schema wants those. Validation refuses any other mismatch.
struct Coercion {
  tenon_attribute_kind wanted;

  Attribute operator()(std::int64_t number) const {
    return wanted == TENON_ATTRIBUTE_FLOAT ? Attribute(static_cast<float>(number)) : Attribute(number);
  }
  Attribute operator()(const Integers& numbers) const {
    if (wanted == TENON_ATTRIBUTE_STRINGS && numbers.empty()) {
      return std::vector<std::string>();
    }
    return wanted == TENON_ATTRIBUTE_FLOATS ? Attribute(std::vector<float>(numbers.begin(), numbers.end())) : numbers;
  }
  Attribute operator()(const Tensor& given) const {
    const Tensor tensor = Value(given).tensor().to_host();
    return Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data());
  }
  Attribute operator()(const auto& other) const { return other; }
};

}  // namespace

const AttributeSchema* schema_of(const Definition& definition, std::string_view name) {
  const auto schema = std::ranges::find(definition.attributes, name, &AttributeSchema::name);
  return schema != definition.attributes.end() ? &*schema : nullptr;
}

Attributes attributes_for(const Definition& definition, const NamedAttributes& given) {
  Attributes attributes;
  for (const auto& [name, value] : given) {
    const AttributeSchema* schema = schema_of(definition, name);
    attributes.set(name,
                   std::visit(Coercion{schema != nullptr ? schema->kind : TENON_ATTRIBUTE_NONE}, detail::held(value)));
  }
  return attributes;
}

}  // namespace tenon
