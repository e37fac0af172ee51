// Turns AttributeProto into Attribute.
#include "core/onnx/attribute_reader.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

/// A field of one message as a list of one.
template <typename Message>
std::array<const Message*, 1> present(const Message* message, tenon_attribute_kind kind) {
  if (message == nullptr) {
    invalid("it should be {}, and holds none", describe(kind));
  }
  return {message};
}

template <typename Messages>
Attribute read_tensors(const Messages& messages, tenon_attribute_kind kind, TensorReader& tensors) {
  std::vector<ConstantPtr> constants;
  constants.reserve(messages.size());
  for (const auto* message : messages) {
    constants.push_back(tensors.read(message));
  }
  return {std::move(constants), kind};
}

template <typename Messages>
Attribute read_encoded(const Messages& messages, tenon_attribute_kind kind, const upb_MiniTable& layout) {
  std::vector<std::string> encodings;
  encodings.reserve(messages.size());
  for (const auto* message : messages) {
    encodings.push_back(serialize(message, layout));
  }
  return {std::move(encodings), kind};
}

template <typename T>
std::vector<T> copied(std::span<const T> values) {
  return {values.begin(), values.end()};
}

struct ConstantForm {
  std::string_view name;
  tenon_attribute_kind kind;
  bool is_list;
};

constexpr std::array constant_forms{
    ConstantForm{"value", TENON_ATTRIBUTE_TENSOR, false},
    ConstantForm{"sparse_value", TENON_ATTRIBUTE_SPARSE_TENSOR, false},
    ConstantForm{"value_int", TENON_ATTRIBUTE_INT, false},
    ConstantForm{"value_ints", TENON_ATTRIBUTE_INTS, true},
    ConstantForm{"value_float", TENON_ATTRIBUTE_FLOAT, false},
    ConstantForm{"value_floats", TENON_ATTRIBUTE_FLOATS, true},
    ConstantForm{"value_string", TENON_ATTRIBUTE_STRING, false},
    ConstantForm{"value_strings", TENON_ATTRIBUTE_STRINGS, true},
};

template <typename T>
ConstantPtr constant_of(const std::vector<T>& values, const ConstantForm& form) {
  return Constant::copy_of(dtype_of<T>, form.is_list ? Integers{std::ssize(values)} : Integers{}, values.data());
}

}  // namespace

tenon_attribute_kind kind_of(const onnx_AttributeProto* attribute) {
  if (const tenon_attribute_kind stated = onnx_AttributeProto_type(attribute); stated != TENON_ATTRIBUTE_NONE) {
    return stated;
  }
  const std::array<std::pair<bool, tenon_attribute_kind>, 8> fields{{
      {onnx_AttributeProto_has_f(attribute), TENON_ATTRIBUTE_FLOAT},
      {onnx_AttributeProto_has_i(attribute), TENON_ATTRIBUTE_INT},
      {onnx_AttributeProto_has_s(attribute), TENON_ATTRIBUTE_STRING},
      {onnx_AttributeProto_has_t(attribute), TENON_ATTRIBUTE_TENSOR},
      {onnx_AttributeProto_has_g(attribute), TENON_ATTRIBUTE_GRAPH},
      {!repeated(onnx_AttributeProto_floats, attribute).empty(), TENON_ATTRIBUTE_FLOATS},
      {!repeated(onnx_AttributeProto_ints, attribute).empty(), TENON_ATTRIBUTE_INTS},
      {!repeated(onnx_AttributeProto_strings, attribute).empty(), TENON_ATTRIBUTE_STRINGS},
  }};
  for (const auto& [is_set, kind] : fields) {
    if (is_set) {
      return kind;
    }
  }
  return TENON_ATTRIBUTE_NONE;
}

Attribute read_attribute(const onnx_AttributeProto* attribute, TensorReader& tensors) {
  switch (const tenon_attribute_kind kind = kind_of(attribute)) {
    case TENON_ATTRIBUTE_FLOAT: return onnx_AttributeProto_f(attribute);
    case TENON_ATTRIBUTE_INT: return onnx_AttributeProto_i(attribute);
    case TENON_ATTRIBUTE_STRING: return std::string(text(onnx_AttributeProto_s(attribute)));
    case TENON_ATTRIBUTE_FLOATS: return copied(repeated(onnx_AttributeProto_floats, attribute));
    case TENON_ATTRIBUTE_INTS: return copied(repeated(onnx_AttributeProto_ints, attribute));
    case TENON_ATTRIBUTE_STRINGS: {
      std::vector<std::string> strings;
      for (const upb_StringView string : repeated(onnx_AttributeProto_strings, attribute)) {
        strings.emplace_back(text(string));
      }
      return strings;
    }
    case TENON_ATTRIBUTE_TENSOR: return read_tensors(present(onnx_AttributeProto_t(attribute), kind), kind, tensors);
    case TENON_ATTRIBUTE_TENSORS: return read_tensors(repeated(onnx_AttributeProto_tensors, attribute), kind, tensors);
    case TENON_ATTRIBUTE_SPARSE_TENSOR:
      return read_tensors(present(onnx_AttributeProto_sparse_tensor(attribute), kind), kind, tensors);
    case TENON_ATTRIBUTE_SPARSE_TENSORS:
      return read_tensors(repeated(onnx_AttributeProto_sparse_tensors, attribute), kind, tensors);
    case TENON_ATTRIBUTE_GRAPH:
      return read_encoded(present(onnx_AttributeProto_g(attribute), kind), kind, onnx__GraphProto_msg_init);
    case TENON_ATTRIBUTE_GRAPHS:
      return read_encoded(repeated(onnx_AttributeProto_graphs, attribute), kind, onnx__GraphProto_msg_init);
    case TENON_ATTRIBUTE_TYPE:
      return read_encoded(present(onnx_AttributeProto_tp(attribute), kind), kind, onnx__TypeProto_msg_init);
    case TENON_ATTRIBUTE_TYPES:
      return read_encoded(repeated(onnx_AttributeProto_type_protos, attribute), kind, onnx__TypeProto_msg_init);
    default: invalid("it has neither a type nor a value");
  }
}

ConstantPtr constant_from(const Attributes& attributes) {
  if (const auto count = std::distance(attributes.begin(), attributes.end()); count != 1) {
    invalid("it needs exactly one attribute, such as value, and has {}", count);
  }
  const auto& [name, attribute] = *attributes.begin();
  const auto* form = std::ranges::find(constant_forms, name, &ConstantForm::name);
  if (form == constant_forms.end()) {
    invalid("it has no attribute \"{}\"", name);
  }
  if (attribute.kind() != form->kind) {
    invalid("attribute \"{}\" must be {}, got {}", name, describe(form->kind), describe(attribute.kind()));
  }
  if (const auto* integers = attribute.values<std::int64_t>()) {
    return constant_of(*integers, *form);
  }
  if (const auto* floats = attribute.values<float>()) {
    return constant_of(*floats, *form);
  }
  if (const auto* texts = attribute.values<std::string>()) {
    std::vector<tenon_string> strings;
    for (const std::string& string : *texts) {
      strings.push_back({string.data(), string.size()});
    }
    return constant_of(strings, *form);
  }
  return attribute.values<ConstantPtr>()->front();
}

}  // namespace tenon::onnx
