// Writes a model of one node with upb.
#include "cli/plugin_kit/one_node_model.hpp"

#include <string_view>

#include "core/onnx/message.hpp"

namespace tenon::cli {
namespace {

using onnx::allocated;

constexpr int ir_version = 8;
constexpr int standard_opset = 18;
constexpr int features = 8;

upb_StringView view(std::string_view text) { return upb_StringView_FromDataAndSize(text.data(), text.size()); }

void import_domain(onnx_ModelProto* model, std::string_view domain, int version, upb_Arena* arena) {
  onnx_OperatorSetIdProto* opset = allocated(onnx_ModelProto_add_opset_import(model, arena));
  onnx_OperatorSetIdProto_set_domain(opset, view(domain));
  onnx_OperatorSetIdProto_set_version(opset, version);
}

/// Returns the last of the two sizes, which it leaves unknown.
onnx_TensorShapeProto_Dimension* declare_batch(onnx_ValueInfoProto* value, std::string_view name, upb_Arena* arena) {
  onnx_ValueInfoProto_set_name(allocated(value), view(name));
  onnx_TypeProto* type = allocated(onnx_ValueInfoProto_mutable_type(value, arena));
  onnx_TypeProto_Tensor* tensor = allocated(onnx_TypeProto_mutable_tensor_type(type, arena));
  onnx_TypeProto_Tensor_set_elem_type(tensor, TENON_FLOAT32);
  onnx_TensorShapeProto* shape = allocated(onnx_TypeProto_Tensor_mutable_shape(tensor, arena));
  onnx_TensorShapeProto_Dimension_set_dim_param(allocated(onnx_TensorShapeProto_add_dim(shape, arena)), view("batch"));
  return allocated(onnx_TensorShapeProto_add_dim(shape, arena));
}

}  // namespace

std::string one_node_model(const std::string& domain, const std::string& op) {
  const onnx::Arena owner;
  upb_Arena* arena = owner.get();
  onnx_ModelProto* model = allocated(onnx_ModelProto_new(arena));
  onnx_ModelProto_set_ir_version(model, ir_version);
  import_domain(model, "", standard_opset, arena);
  if (!domain.empty()) {
    import_domain(model, domain, 1, arena);
  }

  onnx_GraphProto* graph = allocated(onnx_ModelProto_mutable_graph(model, arena));
  onnx_GraphProto_set_name(graph, view(op));
  onnx_TensorShapeProto_Dimension_set_dim_value(declare_batch(onnx_GraphProto_add_input(graph, arena), "x", arena),
                                                features);
  declare_batch(onnx_GraphProto_add_output(graph, arena), "y", arena);

  onnx_NodeProto* node = allocated(onnx_GraphProto_add_node(graph, arena));
  onnx_NodeProto_set_domain(node, view(domain));
  onnx_NodeProto_set_op_type(node, view(op));
  if (!onnx_NodeProto_add_input(node, view("x"), arena) || !onnx_NodeProto_add_output(node, view("y"), arena)) {
    throw std::bad_alloc();
  }
  return onnx::serialize(model, onnx__ModelProto_msg_init);
}

}  // namespace tenon::cli
