// Reads the attributes of nodes.
#pragma once

#include "core/onnx/message.hpp"
#include "core/onnx/tensor_reader.hpp"
#include "shape_inference/attributes.hpp"

namespace tenon::onnx {

/// The kind that the attribute states, or in the oldest files that of the field which it sets.
tenon_attribute_kind kind_of(const onnx_AttributeProto* attribute);

/// Errors do not name the attribute.
Attribute read_attribute(const onnx_AttributeProto* attribute, TensorReader& tensors);

/// The tensor that a Constant node with these attributes stands for.
ConstantPtr constant_from(const Attributes& attributes);

}  // namespace tenon::onnx
