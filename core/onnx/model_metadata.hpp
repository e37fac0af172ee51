// A model's metadata, to and from its message.
#pragma once

#include "core/onnx/message_writer.hpp"
#include "tenon/metadata.hpp"

namespace tenon::onnx {

/// The model has a graph.
Metadata read_metadata(const onnx_ModelProto* model);
/// All but the graph's name, which is written with the graph.
void write_metadata(const Metadata& metadata, const MessageWriter& messages, onnx_ModelProto* model);

}  // namespace tenon::onnx
