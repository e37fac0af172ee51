// Reads a model's opsets and functions, and looks operators up.
#include "core/onnx/resolver.hpp"

#include <algorithm>
#include <utility>

#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

/// Files before this IR version have no imports, and mean opset 1.
constexpr std::int64_t first_ir_with_opsets = 3;

std::string_view canonical_domain(upb_StringView domain) { return text(domain) == "ai.onnx" ? "" : text(domain); }

/// A domain that is imported twice has the higher version, as the specification says.
Opsets read_opsets(std::span<const onnx_OperatorSetIdProto* const> imports) {
  Opsets opsets;
  for (const auto* entry : imports) {
    std::int64_t& version = opsets[canonical_domain(onnx_OperatorSetIdProto_domain(entry))];
    version = std::max(version, onnx_OperatorSetIdProto_version(entry));
  }
  return opsets;
}

}  // namespace

Resolver::Resolver(const onnx_ModelProto* model, const OpRegistry& registry)
    : registry_(registry), opsets_(read_opsets(repeated(onnx_ModelProto_opset_import, model))) {
  if (const std::int64_t version = onnx_ModelProto_ir_version(model); version > 0 && version < first_ir_with_opsets) {
    opsets_.emplace("", 1);
  }
  for (const auto* proto : repeated(onnx_ModelProto_functions, model)) {
    Function function{proto, read_opsets(repeated(onnx_FunctionProto_opset_import, proto))};
    function.opsets.insert(opsets_.begin(), opsets_.end());
    const FunctionKey key{canonical_domain(onnx_FunctionProto_domain(proto)), text(onnx_FunctionProto_name(proto)),
                          text(onnx_FunctionProto_overload(proto))};
    const auto [entry, is_new] = functions_.emplace(key, std::move(function));
    if (!is_new && serialize(entry->second.proto, onnx__FunctionProto_msg_init) !=
                       serialize(proto, onnx__FunctionProto_msg_init)) {
      invalid("the function \"{}\" of domain \"{}\" is defined twice", std::get<1>(key), std::get<0>(key));
    }
  }
}

Target Resolver::resolve(const onnx_NodeProto* node, const Opsets& opsets) const {
  Target target{.domain = canonical_domain(onnx_NodeProto_domain(node)), .op = text(onnx_NodeProto_op_type(node))};
  if (const auto imported = opsets.find(target.domain); imported != opsets.end()) {
    target.opset = imported->second;
  }
  if (target.domain.empty() && target.opset == 0) {
    invalid("the model imports no ONNX opset; the file may be truncated");
  }
  if (target.domain.empty() && target.opset > latest_opset) {
    unsupported("the model needs ONNX opset {0}, and the newest that is supported is {1}; export it for opset {1}",
                target.opset, latest_opset);
  }

  if (target.domain.empty() && target.op == "Constant") {
    target.kind = Target::Kind::constant;
    return target;
  }
  const Definition* definition = registry_.find(target.domain, target.op, target.opset);
  const auto function = functions_.find({target.domain, target.op, text(onnx_NodeProto_overload(node))});
  if (function != functions_.end() && (definition == nullptr || definition->yields_to_functions)) {
    target.kind = Target::Kind::call;
    target.function = &function->second;
  } else if (definition != nullptr) {
    target.kind = Target::Kind::defined;
    target.definition = definition;
  }
  return target;
}

}  // namespace tenon::onnx
