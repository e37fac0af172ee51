// Reads the types that a file states for its values.
#pragma once

#include <memory>

#include "core/graph/graph.hpp"
#include "core/onnx/message.hpp"

namespace tenon::onnx {

/// Null if the file states no type. Throws an Error that names a kind of value that is not supported.
std::shared_ptr<const DeclaredType> read_declared_type(const onnx_ValueInfoProto* info);

}  // namespace tenon::onnx
