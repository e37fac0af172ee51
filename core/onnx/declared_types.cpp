// Turns TypeProto into DeclaredType.
#include "core/onnx/declared_types.hpp"

#include <string>
#include <utility>
#include <vector>

#include "core/onnx/tensor_reader.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

DeclaredSize read_size(const onnx_TensorShapeProto_Dimension* dimension) {
  if (onnx_TensorShapeProto_Dimension_has_dim_value(dimension)) {
    const std::int64_t number = onnx_TensorShapeProto_Dimension_dim_value(dimension);
    return number >= 0 ? DeclaredSize{.number = number} : DeclaredSize{};
  }
  // Exporters write these two for "unknown", so they tie no axes together.
  const std::string_view label = text(onnx_TensorShapeProto_Dimension_dim_param(dimension));
  return label == "-1" || label == "?" ? DeclaredSize{.placeholder = std::string(label)}
                                       : DeclaredSize{.label = std::string(label)};
}

void read_tensor_type(const onnx_TypeProto_Tensor* tensor, DeclaredType& declared) {
  if (const std::int32_t number = onnx_TypeProto_Tensor_elem_type(tensor); number != 0) {
    declared.dtype = read_dtype(number);
  }
  if (onnx_TypeProto_Tensor_has_shape(tensor)) {
    std::vector<DeclaredSize> shape;
    for (const auto* dimension : repeated(onnx_TensorShapeProto_dim, onnx_TypeProto_Tensor_shape(tensor))) {
      shape.push_back(read_size(dimension));
    }
    declared.shape = std::move(shape);
  }
}

std::string_view kind_name(const onnx_TypeProto* type) {
  switch (onnx_TypeProto_value_case(type)) {
    case onnx_TypeProto_value_sequence_type: return "sequence";
    case onnx_TypeProto_value_optional_type: return "optional";
    case onnx_TypeProto_value_sparse_tensor_type: return "sparse tensor";
    default: return "opaque value";
  }
}

bool is_stated(const onnx_TypeProto* type) {
  return type != nullptr && onnx_TypeProto_value_case(type) != onnx_TypeProto_value_NOT_SET;
}

/// Converters give the values any shape, though each is a single number or string.
void read_map_type(const onnx_TypeProto_Map* map, DeclaredType& declared) {
  const onnx_TypeProto* values = onnx_TypeProto_Map_value_type(map);
  if (!is_stated(values) || !onnx_TypeProto_has_tensor_type(values)) {
    unsupported("the values of a map must be numbers or strings");
  }
  declared.key_dtype = read_dtype(onnx_TypeProto_Map_key_type(map));
  declared.dtype = read_dtype(onnx_TypeProto_Tensor_elem_type(onnx_TypeProto_tensor_type(values)));
  require_map_types(declared.key_dtype, declared.dtype);
}

}  // namespace

std::shared_ptr<const DeclaredType> read_declared_type(const onnx_ValueInfoProto* info) {
  const onnx_TypeProto* type = onnx_ValueInfoProto_type(info);
  if (!is_stated(type)) {
    return nullptr;
  }
  auto declared = std::make_shared<DeclaredType>();
  if (onnx_TypeProto_has_optional_type(type)) {
    declared->is_optional = true;
    type = onnx_TypeProto_Optional_elem_type(onnx_TypeProto_optional_type(type));
  }
  if (is_stated(type) && onnx_TypeProto_has_sequence_type(type)) {
    declared->is_sequence = true;
    type = onnx_TypeProto_Sequence_elem_type(onnx_TypeProto_sequence_type(type));
  }
  if (!is_stated(type)) {
    return declared;
  }
  if (onnx_TypeProto_has_map_type(type)) {
    read_map_type(onnx_TypeProto_map_type(type), *declared);
    return declared;
  }
  if (!onnx_TypeProto_has_tensor_type(type)) {
    unsupported("{}{}{}s are not supported; a value is a tensor, a map, a sequence of either, or an optional of those",
                declared->is_optional ? "optional " : "", declared->is_sequence ? "sequences of " : "",
                kind_name(type));
  }
  read_tensor_type(onnx_TypeProto_tensor_type(type), *declared);
  return declared;
}

}  // namespace tenon::onnx
