#include "core/onnx/export.hpp"

#include "core/onnx/message_writer.hpp"
#include "core/onnx/model_writer.hpp"
#include "core/onnx/opsets.hpp"

namespace tenon {
namespace {

/// The type to state for an input or output of the main graph.
DeclaredType stated_type(const GraphValue& value, const SymbolTable& symbols) {
  const ValueType& type = value.type;
  DeclaredType stated{type.dtype, std::nullopt, type.is_sequence, type.is_optional, type.key_dtype};
  if (!type.shape) {
    stated.shape = value.declared && !type.has_maps() ? value.declared->shape : std::nullopt;
    return stated;
  }
  stated.shape.emplace();
  for (const Dim& size : *type.shape) {
    DeclaredSize& axis = stated.shape->emplace_back();
    if (size.is_constant() && size.constant() >= 0) {
      axis.number = size.constant();
    } else if (size.symbol() != nullptr && symbols.is_input(*size.symbol())) {
      axis.label = symbols.inputs[size.symbol()->id].label;
    }
  }
  return stated;
}

}  // namespace

ExportedModel export_onnx(Graph model, const OpRegistry& registry, const ExportSettings& settings) {
  Variant variant;
  for (std::size_t position = 0; position < model.inputs.size(); ++position) {
    variant.overridden.insert(position);
  }
  TypedGraph typed = infer(model, registry, {}, variant, settings.limits);
  onnx::ModelOutline outline{onnx::settle_opsets(model, typed, registry, settings)};
  for (const ValueId input : model.inputs) {
    const GraphValue& value = model.values[input];
    DeclaredType& type =
        outline.inputs.emplace_back(value.declared ? *value.declared : stated_type(value, typed.symbols));
    if (value.type.constant && !type.shape) {
      type.shape.emplace(value.type.constant->shape().size());
    }
  }
  for (const ValueId output : model.outputs) {
    outline.outputs.push_back(stated_type(typed.graph.values[output], typed.symbols));
  }
  return onnx::write_model(model, outline, settings);
}

std::string encode_type(const DeclaredType& type) {
  const onnx::MessageWriter messages;
  onnx_TypeProto* proto = onnx_TypeProto_new(messages.arena());
  messages.fill(proto, type);
  return onnx::serialize(proto, onnx__TypeProto_msg_init);
}

}  // namespace tenon
