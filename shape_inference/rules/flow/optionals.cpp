// Wraps and unwraps the types of optional values.
#include "shape_inference/rules/flow/optionals.hpp"

#include <utility>

namespace tenon::rules {
namespace {

// Field numbers of ONNX's TypeProto. Field 1 of a kind has its element type, or a map's key type.
constexpr std::uint64_t tensor_field = 1;
constexpr std::uint64_t sequence_field = 4;
constexpr std::uint64_t map_field = 5;
constexpr std::uint64_t element_field = 1;
constexpr std::uint64_t map_value_field = 2;

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  invalid("attribute type is not an encoded type");
}

/// The bytes of a field's value, or none if it is absent. A type has only varints and nested messages.
std::string_view field_of(std::string_view message, std::uint64_t number) {
  while (!message.empty()) {
    const std::uint64_t tag = take_varint(message);
    const std::string_view start = message;
    const std::uint64_t head = take_varint(message);
    const bool is_nested = (tag & 7U) != 0;
    if (tag >> 3U == number) {
      return is_nested ? message.substr(0, head) : start;
    }
    message.remove_prefix(is_nested ? message.substr(0, head).size() : 0);
  }
  return {};
}

DType element_type_of(std::string_view kind) {
  std::string_view number = field_of(kind, element_field);
  const std::optional<DType> dtype =
      number.empty() ? std::nullopt : dtype_from_number(static_cast<std::int64_t>(take_varint(number)));
  if (!dtype) {
    invalid("attribute type must be a tensor, a map or a sequence of either, with an element type");
  }
  return *dtype;
}

/// An absent value has no shape, so only its kind and its element type are read.
ValueType absent_type(std::string_view encoded) {
  const std::string_view sequence = field_of(encoded, sequence_field);
  const std::string_view member = sequence.empty() ? encoded : field_of(sequence, element_field);
  const std::string_view map = field_of(member, map_field);
  const std::string_view tensor = field_of(map.empty() ? member : field_of(map, map_value_field), tensor_field);
  ValueType type{.dtype = element_type_of(tensor), .is_sequence = !sequence.empty(), .is_optional = true};
  if (!map.empty()) {
    type.key_dtype = element_type_of(map);
    require_map_types(type.key_dtype, type.dtype);
  }
  return type;
}

}  // namespace

void optional(Rule& rule) {
  if (rule.has_input(0)) {
    const ValueType& held = rule.type(0);
    rule.set_type(0, {.dtype = held.dtype,
                      .shape = held.shape,
                      .is_sequence = held.is_sequence,
                      .is_optional = true,
                      .key_dtype = held.key_dtype});
    return;
  }
  const Attribute* type = rule.attributes().find("type");
  if (type == nullptr) {
    invalid("needs an input or the attribute type");
  }
  rule.set_type(0, absent_type(type->values<std::string>()->at(0)));
}

void optional_has_element(Rule& rule) {
  rule.set_shape(0, {});
  if (!rule.has_input(0) || !rule.type(0).is_optional) {
    rule.set_contents(0, {rule.has_input(0) ? 1 : 0});
  }
}

void optional_get_element(Rule& rule) {
  ValueType held = rule.type(0);
  held.is_optional = false;
  held.constant = nullptr;
  rule.set_type(0, std::move(held));
}

}  // namespace tenon::rules
