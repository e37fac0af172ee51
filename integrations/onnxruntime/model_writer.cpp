#include "model_writer.hpp"

#include <fmt/format.h>
#include <onnx/onnx-ml.upb.h>

#include <algorithm>
#include <memory>
#include <new>

#include "tensors.hpp"

namespace tenon::ort {
namespace {

/// A smaller weight is written into the model, where it costs less than an entry of external data.
constexpr std::size_t smallest_lent_weight = 1024;

/// upb answers null or false when it is out of memory.
template <typename Result>
Result checked(Result result) {
  if (!result) {
    throw std::bad_alloc();
  }
  return result;
}

template <typename Element>
Element scalar_of(Ort::ConstOpAttr attribute) {
  Element element{};
  Ort::ThrowOnError(attribute.GetValue(element));
  return element;
}

template <typename Element>
std::vector<Element> list_of(Ort::ConstOpAttr attribute) {
  std::vector<Element> elements;
  Ort::ThrowOnError(attribute.GetValueArray(elements));
  return elements;
}

class ModelWriter {
 public:
  WrittenModel write(const Region& region, const InputSizes& sizes) {
    onnx_ModelProto* model = checked(onnx_ModelProto_new(arena()));
    onnx_ModelProto_set_ir_version(model, region.graph.GetOnnxIRVersion());
    for (const Ort::OperatorSet& opset : region.graph.GetOperatorSets()) {
      onnx_OperatorSetIdProto* entry = checked(onnx_ModelProto_add_opset_import(model, arena()));
      onnx_OperatorSetIdProto_set_domain(entry, kept(opset.domain));
      onnx_OperatorSetIdProto_set_version(entry, opset.version);
    }
    onnx_GraphProto* graph = checked(onnx_ModelProto_mutable_graph(model, arena()));
    for (const Ort::ConstValueInfo& input : region.inputs) {
      declare(onnx_GraphProto_add_input(graph, arena()), input, sizes.model_inputs.contains(input.GetName()));
    }
    if (!sizes.configured_dims.empty()) {
      add_input_with_dims(graph, sizes.configured_dims);
    }
    for (const Ort::ConstValueInfo& output : region.outputs) {
      name(onnx_GraphProto_add_output(graph, arena()), output);
    }
    add_contents(graph, region.constants, region.nodes);

    std::size_t size = 0;
    const char* bytes = checked(onnx_ModelProto_serialize(model, arena(), &size));
    return {std::string(bytes, size), std::move(weights_)};
  }

 private:
  upb_Arena* arena() const { return arena_.get(); }

  upb_StringView kept(std::string_view text) const {
    auto* copy = static_cast<char*>(checked(upb_Arena_Malloc(arena(), text.size() + 1)));
    std::ranges::copy(text, copy);
    return upb_StringView_FromDataAndSize(copy, text.size());
  }

  void name(onnx_ValueInfoProto* message, Ort::ConstValueInfo value) const {
    onnx_ValueInfoProto_set_name(checked(message), kept(value.GetName()));
  }

  void declare(onnx_ValueInfoProto* message, Ort::ConstValueInfo value, bool has_sizes) const {
    name(message, value);
    fill(onnx_ValueInfoProto_mutable_type(message, arena()), value.TypeInfo(), has_sizes);
  }

  void add_input_with_dims(onnx_GraphProto* graph, const Names& labels) const {
    onnx_ValueInfoProto* input = checked(onnx_GraphProto_add_input(graph, arena()));
    onnx_ValueInfoProto_set_name(input, kept("tenon: the config's dims"));
    onnx_TypeProto* type = checked(onnx_ValueInfoProto_mutable_type(input, arena()));
    auto* optional = checked(onnx_TypeProto_mutable_optional_type(type, arena()));
    onnx_TypeProto* element = checked(onnx_TypeProto_Optional_mutable_elem_type(optional, arena()));
    auto* tensor = checked(onnx_TypeProto_mutable_tensor_type(element, arena()));
    onnx_TypeProto_Tensor_set_elem_type(tensor, onnx_TensorProto_FLOAT);
    onnx_TensorShapeProto* shape = checked(onnx_TypeProto_Tensor_mutable_shape(tensor, arena()));
    for (const std::string& label : labels) {
      onnx_TensorShapeProto_Dimension_set_dim_param(checked(onnx_TensorShapeProto_add_dim(shape, arena())),
                                                    kept(label));
    }
  }

  void fill(onnx_TypeProto* message, Ort::ConstTypeInfo type, bool has_sizes) const {
    checked(message);
    if (type.GetONNXType() == ONNX_TYPE_TENSOR) {
      fill(checked(onnx_TypeProto_mutable_tensor_type(message, arena())), type.GetTensorTypeAndShapeInfo(), has_sizes);
    } else if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
      auto* sequence = checked(onnx_TypeProto_mutable_sequence_type(message, arena()));
      const Ort::TypeInfo element = type.GetSequenceTypeInfo().GetSequenceElementType();
      fill(onnx_TypeProto_Sequence_mutable_elem_type(sequence, arena()), element.GetConst(), false);
    } else if (type.GetONNXType() == ONNX_TYPE_OPTIONAL) {
      auto* optional = checked(onnx_TypeProto_mutable_optional_type(message, arena()));
      const Ort::TypeInfo element = type.GetOptionalTypeInfo().GetOptionalElementType();
      fill(onnx_TypeProto_Optional_mutable_elem_type(optional, arena()), element.GetConst(), false);
    } else {
      throw Error(Status::unsupported, "a map or a sparse tensor cannot pass from ONNX Runtime to a provider");
    }
  }

  void fill(onnx_TypeProto_Tensor* message, Ort::ConstTensorTypeAndShapeInfo type, bool has_sizes) const {
    onnx_TypeProto_Tensor_set_elem_type(message, static_cast<std::int32_t>(dtype_from(type.GetElementType())));
    if (!type.HasShape()) {
      return;
    }
    onnx_TensorShapeProto* shape = checked(onnx_TypeProto_Tensor_mutable_shape(message, arena()));
    const std::vector<std::int64_t> sizes = type.GetShape();
    const std::vector<const char*> labels = type.GetSymbolicDimensions();
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      auto* dimension = checked(onnx_TensorShapeProto_add_dim(shape, arena()));
      if (has_sizes && sizes[axis] >= 0) {
        onnx_TensorShapeProto_Dimension_set_dim_value(dimension, sizes[axis]);
      } else if (has_sizes && labels[axis] != nullptr && *labels[axis] != '\0') {
        onnx_TensorShapeProto_Dimension_set_dim_param(dimension, kept(labels[axis]));
      }
    }
  }

  void fill(onnx_TensorProto* message, Ort::ConstValue value, bool outlives_writer) {
    const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
    const DType dtype = dtype_from(type.GetElementType());
    onnx_TensorProto_set_data_type(checked(message), static_cast<std::int32_t>(dtype));
    for (const std::int64_t size : type.GetShape()) {
      checked(onnx_TensorProto_add_dims(message, size, arena()));
    }
    if (dtype == DType::string) {
      for (std::size_t index = 0; index < type.GetElementCount(); ++index) {
        checked(onnx_TensorProto_add_string_data(message, kept(value.GetStringTensorElement(index)), arena()));
      }
      return;
    }
    const std::string_view bytes(static_cast<const char*>(value.GetTensorRawData()), value.GetTensorSizeInBytes());
    if (!outlives_writer || bytes.size() < smallest_lent_weight) {
      onnx_TensorProto_set_raw_data(message, kept(bytes));
      return;
    }
    const std::string location = std::to_string(weights_.external_buffers.size());
    weights_.external_buffers.emplace(location, bytes);
    onnx_TensorProto_set_data_location(message, onnx_TensorProto_EXTERNAL);
    auto* entry = checked(onnx_TensorProto_add_external_data(message, arena()));
    onnx_StringStringEntryProto_set_key(entry, kept("location"));
    onnx_StringStringEntryProto_set_value(entry, kept(location));
  }

  onnx_AttributeProto* add_attribute(onnx_NodeProto* node, std::string_view key, std::int32_t kind) const {
    onnx_AttributeProto* message = checked(onnx_NodeProto_add_attribute(node, arena()));
    onnx_AttributeProto_set_name(message, kept(key));
    onnx_AttributeProto_set_type(message, kind);
    return message;
  }

  void add_attribute(onnx_NodeProto* node, Ort::ConstOpAttr attribute) {
    const auto add = [&](std::int32_t kind) { return add_attribute(node, attribute.GetName(), kind); };
    switch (attribute.GetType()) {
      case ORT_OP_ATTR_INT:
        onnx_AttributeProto_set_i(add(onnx_AttributeProto_INT), scalar_of<std::int64_t>(attribute));
        return;
      case ORT_OP_ATTR_FLOAT:
        onnx_AttributeProto_set_f(add(onnx_AttributeProto_FLOAT), scalar_of<float>(attribute));
        return;
      case ORT_OP_ATTR_STRING:
        onnx_AttributeProto_set_s(add(onnx_AttributeProto_STRING), kept(scalar_of<std::string>(attribute)));
        return;
      case ORT_OP_ATTR_INTS:
        for (auto* message = add(onnx_AttributeProto_INTS); const auto number : list_of<std::int64_t>(attribute)) {
          checked(onnx_AttributeProto_add_ints(message, number, arena()));
        }
        return;
      case ORT_OP_ATTR_FLOATS:
        for (auto* message = add(onnx_AttributeProto_FLOATS); const auto number : list_of<float>(attribute)) {
          checked(onnx_AttributeProto_add_floats(message, number, arena()));
        }
        return;
      case ORT_OP_ATTR_STRINGS:
        for (auto* message = add(onnx_AttributeProto_STRINGS); const auto& text : list_of<std::string>(attribute)) {
          checked(onnx_AttributeProto_add_strings(message, kept(text), arena()));
        }
        return;
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value tensor;
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
        fill(onnx_AttributeProto_mutable_t(add(onnx_AttributeProto_TENSOR), arena()), tensor.GetConst(), false);
        return;
      }
      case ORT_OP_ATTR_GRAPH: return;  // The node lists its subgraphs apart.
      default: throw Error(Status::unsupported, fmt::format("attribute {} cannot be read", attribute.GetName()));
    }
  }

  void add_node(onnx_GraphProto* graph, Ort::ConstNode node) {
    onnx_NodeProto* message = checked(onnx_GraphProto_add_node(graph, arena()));
    onnx_NodeProto_set_name(message, kept(node_name(node)));
    onnx_NodeProto_set_domain(message, kept(node.GetDomain()));
    onnx_NodeProto_set_op_type(message, kept(node.GetOperatorType()));
    for (const Ort::ConstValueInfo& input : node.GetInputs()) {
      checked(onnx_NodeProto_add_input(message, kept(input != nullptr ? input.GetName() : ""), arena()));
    }
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      checked(onnx_NodeProto_add_output(message, kept(output != nullptr ? output.GetName() : ""), arena()));
    }
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      add_attribute(message, attribute);
    }
    for (const auto& [key, subgraph] : node.GetSubgraphs()) {
      fill(onnx_AttributeProto_mutable_g(add_attribute(message, key, onnx_AttributeProto_GRAPH), arena()), subgraph);
    }
  }

  /// The outputs' types are hints, from which a loop with no turns has the shapes of its results.
  void fill(onnx_GraphProto* message, Ort::ConstGraph subgraph) {
    checked(message);
    for (const Ort::ConstValueInfo& input : subgraph.GetInputs()) {
      name(onnx_GraphProto_add_input(message, arena()), input);
    }
    for (const Ort::ConstValueInfo& output : subgraph.GetOutputs()) {
      declare(onnx_GraphProto_add_output(message, arena()), output, true);
    }
    std::vector<Ort::ConstValueInfo> own = subgraph.GetInitializers();
    std::erase_if(own, [](Ort::ConstValueInfo value) { return value.IsFromOuterScope(); });
    add_contents(message, own, subgraph.GetNodes());
  }

  void add_contents(onnx_GraphProto* graph, std::span<const Ort::ConstValueInfo> initializers, Nodes nodes) {
    for (const Ort::ConstValueInfo& initializer : initializers) {
      Ort::ConstValue value;
      Ort::ThrowOnError(initializer.GetInitializer(value));
      onnx_TensorProto* message = checked(onnx_GraphProto_add_initializer(graph, arena()));
      onnx_TensorProto_set_name(message, kept(initializer.GetName()));
      fill(message, value, true);
    }
    for (const Ort::ConstNode& node : nodes) {
      add_node(graph, node);
    }
  }

  std::unique_ptr<upb_Arena, decltype(&upb_Arena_Free)> arena_{checked(upb_Arena_New()), &upb_Arena_Free};
  LoadOptions weights_;
};

}  // namespace

WrittenModel write_model(const Region& region, const InputSizes& sizes) { return ModelWriter().write(region, sizes); }

}  // namespace tenon::ort
