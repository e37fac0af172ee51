#include "tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace tenon::ort {
namespace {

/// Up to this one, ONNX Runtime numbers the element types as ONNX does.
constexpr ONNXTensorElementDataType last_shared_number = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1;

Tensor strings_from(Ort::ConstValue value, std::vector<std::int64_t> shape) {
  std::vector<std::string> strings(value.GetTensorTypeAndShapeInfo().GetElementCount());
  for (std::size_t index = 0; index < strings.size(); ++index) {
    strings[index] = value.GetStringTensorElement(index);
  }
  return Tensor::from_strings(std::move(shape), std::move(strings));
}

}  // namespace

bool is_known(ONNXTensorElementDataType type) {
  return type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED && type <= ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
}

DType dtype_from(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 || type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2) {
    return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 ? DType::uint2 : DType::int2;
  }
  if (!is_known(type)) {
    throw Error(Status::unsupported, fmt::format("ONNX Runtime's element type {} is unknown", static_cast<int>(type)));
  }
  return static_cast<DType>(type);
}

std::optional<ONNXTensorElementDataType> element_type_for(DType dtype) {
  if (dtype == DType::uint2 || dtype == DType::int2) {
    return dtype == DType::uint2 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
  }
  if (dtype == DType::none || static_cast<int>(dtype) > last_shared_number) {
    return std::nullopt;
  }
  return static_cast<ONNXTensorElementDataType>(dtype);
}

Tensor tensor_from(Ort::ConstValue value) {
  ONNXTensorElementDataType type{};
  const std::int64_t* sizes = nullptr;
  std::size_t rank = 0;
  Ort::ThrowOnError(Ort::GetApi().GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  std::vector<std::int64_t> shape(sizes, sizes + rank);
  const DType dtype = dtype_from(type);
  if (dtype == DType::string) {
    return strings_from(value, std::move(shape));
  }
  if (std::ranges::count(shape, 0) > 0) {
    return {dtype, std::move(shape)};
  }
  void* data = const_cast<void*>(value.GetTensorRawData());
  if (reinterpret_cast<std::uintptr_t>(data) % byte_size(dtype, 1) == 0) {
    return Tensor::borrow(dtype, std::move(shape), data);
  }
  Tensor aligned(dtype, std::move(shape));
  std::memcpy(aligned.data(), data, aligned.byte_size());
  return aligned;
}

void copy_to(Ort::UnownedValue target, const Tensor& tensor) {
  if (const DType wanted = dtype_from(target.GetTensorTypeAndShapeInfo().GetElementType()); wanted != tensor.dtype()) {
    throw Error(Status::invalid,
                fmt::format("a result is {}, and the model declares it as {}", tensor.type_name(), name_of(wanted)));
  }
  if (tensor.dtype() == DType::string) {
    for (std::int64_t index = 0; index < tensor.count(); ++index) {
      const std::string_view text = tensor.string(index);
      std::ranges::copy(text, target.GetResizedStringTensorElementBuffer(static_cast<std::size_t>(index), text.size()));
    }
  } else if (tensor.count() > 0) {
    std::memcpy(target.GetTensorMutableRawData(), tensor.data(), tensor.byte_size());
  }
}

}  // namespace tenon::ort
