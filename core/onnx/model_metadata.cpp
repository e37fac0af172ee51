#include "core/onnx/model_metadata.hpp"

namespace tenon::onnx {

Metadata read_metadata(const onnx_ModelProto* model) {
  const onnx_GraphProto* graph = onnx_ModelProto_graph(model);
  Metadata metadata;
  metadata.producer_name = text(onnx_ModelProto_producer_name(model));
  metadata.producer_version = text(onnx_ModelProto_producer_version(model));
  metadata.domain = text(onnx_ModelProto_domain(model));
  metadata.model_version = onnx_ModelProto_model_version(model);
  metadata.doc_string = text(onnx_ModelProto_doc_string(model));
  metadata.graph_name = text(onnx_GraphProto_name(graph));
  metadata.graph_doc_string = text(onnx_GraphProto_doc_string(graph));
  for (const auto* entry : repeated(onnx_ModelProto_metadata_props, model)) {
    const std::string key(text(onnx_StringStringEntryProto_key(entry)));
    metadata.properties[key] = text(onnx_StringStringEntryProto_value(entry));
  }
  return metadata;
}

void write_metadata(const Metadata& metadata, const MessageWriter& messages, onnx_ModelProto* model) {
  const auto set_unless_empty = [&](auto* message, const auto& set, const std::string& field) {
    if (!field.empty()) {
      set(message, messages.kept(field));
    }
  };
  set_unless_empty(model, onnx_ModelProto_set_producer_name, metadata.producer_name);
  set_unless_empty(model, onnx_ModelProto_set_producer_version, metadata.producer_version);
  set_unless_empty(model, onnx_ModelProto_set_domain, metadata.domain);
  set_unless_empty(model, onnx_ModelProto_set_doc_string, metadata.doc_string);
  set_unless_empty(allocated(onnx_ModelProto_mutable_graph(model, messages.arena())), onnx_GraphProto_set_doc_string,
                   metadata.graph_doc_string);
  if (metadata.model_version != 0) {
    onnx_ModelProto_set_model_version(model, metadata.model_version);
  }
  for (const auto& [key, value] : metadata.properties) {
    auto* entry = allocated(onnx_ModelProto_add_metadata_props(model, messages.arena()));
    onnx_StringStringEntryProto_set_key(entry, messages.kept(key));
    onnx_StringStringEntryProto_set_value(entry, messages.kept(value));
  }
}

}  // namespace tenon::onnx
