#include "core/onnx/message_writer.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr std::size_t smallest_external_payload = 1024;
/// So that a runtime can compute on the mapped file.
constexpr std::array<char, 64> padding{};

std::string_view payload_of(const Constant& constant) {
  return {reinterpret_cast<const char*>(constant.unaligned_data()), constant.byte_size()};
}

}  // namespace

void MessageWriter::check(bool was_added) {
  if (!was_added) {
    throw std::bad_alloc();
  }
}

upb_StringView MessageWriter::kept(std::string_view text) const {
  auto* copy = static_cast<char*>(allocated(upb_Arena_Malloc(arena(), text.size() + 1)));
  std::ranges::copy(text, copy);
  return upb_StringView_FromDataAndSize(copy, text.size());
}

void MessageWriter::fill(onnx_TensorProto* message, const ConstantPtr& constant) {
  tensors_.emplace_back(allocated(message), constant);
  onnx_TensorProto_set_data_type(message, static_cast<std::int32_t>(constant->dtype()));
  for (const std::int64_t size : constant->shape()) {
    check(onnx_TensorProto_add_dims(message, size, arena()));
  }
  if (constant->dtype() != DType::string) {
    const std::string_view payload = payload_of(*constant);
    onnx_TensorProto_set_raw_data(message, upb_StringView_FromDataAndSize(payload.data(), payload.size()));
    payload_bytes_ += payload.size();
    return;
  }
  const auto* first = static_cast<const tenon_string*>(constant->data());
  for (const tenon_string& string : std::span(first, static_cast<std::size_t>(constant->count()))) {
    check(onnx_TensorProto_add_string_data(message, kept({string.data, string.length}), arena()));
  }
}

/// Import made it dense, so every element is stored.
void MessageWriter::fill(onnx_SparseTensorProto* message, const ConstantPtr& constant) {
  allocated(message);
  for (const std::int64_t size : constant->shape()) {
    check(onnx_SparseTensorProto_add_dims(message, size, arena()));
  }
  Integers positions(constant->count());
  std::iota(positions.begin(), positions.end(), 0);
  fill(onnx_SparseTensorProto_mutable_values(message, arena()), constant->reshaped({constant->count()}));
  fill(onnx_SparseTensorProto_mutable_indices(message, arena()),
       Constant::from_integers(DType::int64, {constant->count()}, positions));
}

void MessageWriter::fill(onnx_TypeProto* message, const DeclaredType& type) const {
  allocated(message);
  if (type.is_optional) {
    auto* optional = allocated(onnx_TypeProto_mutable_optional_type(message, arena()));
    message = allocated(onnx_TypeProto_Optional_mutable_elem_type(optional, arena()));
  }
  if (type.is_sequence) {
    auto* sequence = allocated(onnx_TypeProto_mutable_sequence_type(message, arena()));
    message = allocated(onnx_TypeProto_Sequence_mutable_elem_type(sequence, arena()));
  }
  if (type.key_dtype != DType::none) {
    auto* map = allocated(onnx_TypeProto_mutable_map_type(message, arena()));
    onnx_TypeProto_Map_set_key_type(map, static_cast<std::int32_t>(type.key_dtype));
    message = allocated(onnx_TypeProto_Map_mutable_value_type(map, arena()));
  }
  auto* tensor = allocated(onnx_TypeProto_mutable_tensor_type(message, arena()));
  onnx_TypeProto_Tensor_set_elem_type(tensor, static_cast<std::int32_t>(type.dtype));
  if (!type.shape) {
    return;
  }
  auto* shape = allocated(onnx_TypeProto_Tensor_mutable_shape(tensor, arena()));
  for (const DeclaredSize& size : *type.shape) {
    auto* dimension = allocated(onnx_TensorShapeProto_add_dim(shape, arena()));
    if (size.number) {
      onnx_TensorShapeProto_Dimension_set_dim_value(dimension, *size.number);
    } else if (!size.label.empty()) {
      onnx_TensorShapeProto_Dimension_set_dim_param(dimension, kept(size.label));
    }
  }
}

void MessageWriter::decode(std::string_view bytes, void* message, const upb_MiniTable& layout) const {
  if (upb_Decode(bytes.data(), bytes.size(), static_cast<upb_Message*>(allocated(message)), &layout, nullptr, 0,
                 arena()) != kUpb_DecodeStatus_Ok) {
    invalid("an attribute that should hold a graph or a type holds neither");
  }
}

void MessageWriter::fill(onnx_AttributeProto* message, const Attribute& attribute) {
  const tenon_attribute_kind kind = attribute.kind();
  onnx_AttributeProto_set_type(message, kind);
  const auto each = [&]<typename T>(const auto& write) { std::ranges::for_each(*attribute.values<T>(), write); };
  const auto integers = [&](const auto& write) { each.operator()<std::int64_t>(write); };
  const auto floats = [&](const auto& write) { each.operator()<float>(write); };
  const auto texts = [&](const auto& write) { each.operator()<std::string>(write); };
  const auto tensors = [&](auto* (*field)(onnx_AttributeProto*, upb_Arena*)) {
    each.operator()<ConstantPtr>([&](const ConstantPtr& constant) { fill(field(message, arena()), constant); });
  };
  const auto encoded = [&](auto* (*field)(onnx_AttributeProto*, upb_Arena*), const upb_MiniTable& layout) {
    texts([&](const std::string& bytes) { decode(bytes, field(message, arena()), layout); });
  };
  switch (kind) {
    case TENON_ATTRIBUTE_INT: return integers([&](std::int64_t value) { onnx_AttributeProto_set_i(message, value); });
    case TENON_ATTRIBUTE_INTS:
      return integers([&](std::int64_t value) { check(onnx_AttributeProto_add_ints(message, value, arena())); });
    case TENON_ATTRIBUTE_FLOAT: return floats([&](float value) { onnx_AttributeProto_set_f(message, value); });
    case TENON_ATTRIBUTE_FLOATS:
      return floats([&](float value) { check(onnx_AttributeProto_add_floats(message, value, arena())); });
    case TENON_ATTRIBUTE_STRING:
      return texts([&](const std::string& value) { onnx_AttributeProto_set_s(message, kept(value)); });
    case TENON_ATTRIBUTE_STRINGS:
      return texts(
          [&](const std::string& value) { check(onnx_AttributeProto_add_strings(message, kept(value), arena())); });
    case TENON_ATTRIBUTE_TENSOR: return tensors(onnx_AttributeProto_mutable_t);
    case TENON_ATTRIBUTE_TENSORS: return tensors(onnx_AttributeProto_add_tensors);
    case TENON_ATTRIBUTE_SPARSE_TENSOR: return tensors(onnx_AttributeProto_mutable_sparse_tensor);
    case TENON_ATTRIBUTE_SPARSE_TENSORS: return tensors(onnx_AttributeProto_add_sparse_tensors);
    case TENON_ATTRIBUTE_GRAPH: return encoded(onnx_AttributeProto_mutable_g, onnx__GraphProto_msg_init);
    case TENON_ATTRIBUTE_GRAPHS: return encoded(onnx_AttributeProto_add_graphs, onnx__GraphProto_msg_init);
    case TENON_ATTRIBUTE_TYPE: return encoded(onnx_AttributeProto_mutable_tp, onnx__TypeProto_msg_init);
    case TENON_ATTRIBUTE_TYPES: return encoded(onnx_AttributeProto_add_type_protos, onnx__TypeProto_msg_init);
    default: invalid("an attribute has no kind");
  }
}

void MessageWriter::move_payloads(std::string_view file, ExportedModel& model) const {
  std::size_t offset = 0;
  for (const auto& [message, constant] : tensors_) {
    if (constant->dtype() == DType::string || constant->byte_size() < smallest_external_payload) {
      continue;
    }
    const auto add_entry = [&](std::string_view key, std::string_view value) {
      auto* entry = allocated(onnx_TensorProto_add_external_data(message, arena()));
      onnx_StringStringEntryProto_set_key(entry, kept(key));
      onnx_StringStringEntryProto_set_value(entry, kept(value));
    };
    model.data.emplace_back(padding.data(), -offset % padding.size());
    offset += model.data.back().size();
    onnx_TensorProto_clear_raw_data(message);
    onnx_TensorProto_set_data_location(message, onnx_TensorProto_EXTERNAL);
    add_entry("location", file);
    add_entry("offset", std::to_string(offset));
    add_entry("length", std::to_string(constant->byte_size()));
    model.data.push_back(payload_of(*constant));
    model.weights.push_back(constant);
    offset += constant->byte_size();
  }
}

}  // namespace tenon::onnx
