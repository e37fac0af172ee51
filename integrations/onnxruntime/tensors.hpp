// ONNX Runtime's tensors as Tenon's, and back.
#pragma once

#include <optional>

#include "ort_api.hpp"
#include "tenon/tensor.hpp"

namespace tenon::ort {

/// A later ONNX Runtime has types that the headers which this was built with do not number.
bool is_known(ONNXTensorElementDataType type);
/// Throws if the type is not known.
DType dtype_from(ONNXTensorElementDataType type);
std::optional<ONNXTensorElementDataType> element_type_for(DType dtype);

/// Borrows the value's memory, except for strings, which are copied.
Tensor tensor_from(Ort::ConstValue value);
/// The target has the tensor's shape. Throws if it has another element type.
void copy_to(Ort::UnownedValue target, const Tensor& tensor);

}  // namespace tenon::ort
