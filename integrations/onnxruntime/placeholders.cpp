#include "placeholders.hpp"

#include <algorithm>

#include "tensors.hpp"

namespace tenon::ort {
namespace {

constexpr ONNXTensorElementDataType any_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;

/// An element type for each type variable.
using Typing = std::map<std::string, ONNXTensorElementDataType>;

bool is_onnxruntimes_domain(std::string_view domain) {
  return domain.empty() || domain.starts_with("ai.onnx") || domain.starts_with("com.microsoft") ||
         domain.starts_with("com.ms.") || domain == "org.pytorch.aten";
}

/// ONNX Runtime infers an output's type by choosing among overloads, so each type that an output can take from an
/// input needs one.
std::vector<Typing> typings_of(const OperatorInfo& info) {
  std::vector<Typing> typings(1);
  for (const OperandInfo& output : info.outputs) {
    const bool is_tied = !output.type_variable.empty() &&
                         std::ranges::count(info.inputs, output.type_variable, &OperandInfo::type_variable) > 0;
    if (!is_tied || typings.empty() || typings.front().contains(output.type_variable)) {
      continue;
    }
    for (const Typing& typing : std::exchange(typings, {})) {
      for (const DType dtype : output.dtypes) {
        // A custom operator of ONNX Runtime's can have no complex or packed elements.
        const auto type = element_type_for(dtype);
        if (type && bits_of(dtype) >= 8 && dtype != DType::complex64 && dtype != DType::complex128) {
          typings.emplace_back(typing).emplace(output.type_variable, *type);
        }
      }
    }
  }
  return typings;
}

Placeholder::Side inputs_of(const OperatorInfo& info, const Typing& typing) {
  Placeholder::Side side{.ends_variadic = !info.inputs.empty() && info.inputs.back().is_variadic};
  for (const OperandInfo& input : info.inputs) {
    const auto tied = typing.find(input.type_variable);
    side.types.push_back(tied != typing.end() ? tied->second : any_type);
  }
  return side;
}

/// From an output whose type the signature does not tell, ONNX Runtime goes by the types that the model declares.
Placeholder::Side outputs_of(const OperatorInfo& info, const Typing& typing) {
  Placeholder::Side side;
  for (const OperandInfo& output : info.outputs) {
    const auto tied = typing.find(output.type_variable);
    const auto only = output.dtypes.size() == 1 ? element_type_for(output.dtypes.front()) : std::nullopt;
    side.types.push_back(tied != typing.end() ? tied->second : only.value_or(any_type));
    if (output.is_variadic || side.types.back() == any_type) {
      side.ends_variadic = true;
      break;
    }
  }
  return side;
}

/// Every operand is optional, so that a wrong node gets Tenon's error and not ONNX Runtime's.
OrtCustomOpInputOutputCharacteristic characteristic(const Placeholder::Side& side, std::size_t index) {
  return side.ends_variadic && index + 1 == side.types.size() ? INPUT_OUTPUT_VARIADIC : INPUT_OUTPUT_OPTIONAL;
}

const Placeholder& placeholder(const OrtCustomOp* op) { return *static_cast<const Placeholder*>(op); }

}  // namespace

Placeholder::Placeholder(std::string name, Side inputs, Side outputs)
    : OrtCustomOp{.version = ORT_API_VERSION},
      name_(std::move(name)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)) {
  using Op = const OrtCustomOp*;
  GetName = [](Op op) { return placeholder(op).name_.c_str(); };
  GetExecutionProviderType = [](Op /*op*/) { return provider_name; };

  GetInputTypeCount = [](Op op) { return placeholder(op).inputs_.types.size(); };
  GetInputType = [](Op op, std::size_t index) { return placeholder(op).inputs_.types[index]; };
  GetInputCharacteristic = [](Op op, std::size_t index) { return characteristic(placeholder(op).inputs_, index); };
  GetInputMemoryType = [](Op /*op*/, std::size_t /*index*/) { return OrtMemTypeDefault; };
  GetVariadicInputMinArity = [](Op /*op*/) { return 0; };
  GetVariadicInputHomogeneity = [](Op op) { return placeholder(op).inputs_.types.back() != any_type ? 1 : 0; };

  GetOutputTypeCount = [](Op op) { return placeholder(op).outputs_.types.size(); };
  GetOutputType = [](Op op, std::size_t index) { return placeholder(op).outputs_.types[index]; };
  GetOutputCharacteristic = [](Op op, std::size_t index) { return characteristic(placeholder(op).outputs_, index); };
  GetVariadicOutputMinArity = [](Op /*op*/) { return 0; };
  GetVariadicOutputHomogeneity = [](Op op) { return placeholder(op).outputs_.types.back() != any_type ? 1 : 0; };

  CreateKernelV2 = [](Op /*op*/, const OrtApi* api, const OrtKernelInfo* /*info*/, void** /*kernel*/) {
    return api->CreateStatus(ORT_NOT_IMPLEMENTED, "only Tenon can run this operator, and it has not claimed the node");
  };
  KernelComputeV2 = [](void* /*kernel*/, OrtKernelContext* /*context*/) -> OrtStatus* { return nullptr; };
  KernelDestroy = [](void* /*kernel*/) {};
}

Placeholders::Placeholders(const std::vector<OperatorInfo>& operators) {
  // ONNX Runtime takes one schema for a name, so of an operator's versions that is the one with the most operands.
  const auto rank = [](const OperatorInfo& info) {
    return std::pair(info.inputs.size() + info.outputs.size(), info.since_version);
  };
  for (const OperatorInfo& info : operators) {
    if (!is_onnxruntimes_domain(info.domain)) {
      OperatorInfo& known = definitions_.try_emplace({info.domain, info.name}, info).first->second;
      known = rank(info) > rank(known) ? info : known;
    }
  }
  for (const auto& [key, info] : definitions_) {
    Ort::CustomOpDomain& domain = domains_.try_emplace(info.domain, info.domain.c_str()).first->second;
    for (const Typing& typing : typings_of(info)) {
      domain.Add(&operators_.emplace_back(info.name, inputs_of(info, typing), outputs_of(info, typing)));
    }
  }
}

std::vector<OrtCustomOpDomain*> Placeholders::domains() const {
  std::vector<OrtCustomOpDomain*> handles;
  handles.reserve(domains_.size());
  for (const auto& [name, domain] : domains_) {
    handles.push_back(domain);
  }
  return handles;
}

std::string Placeholders::plugin_of(const std::string& domain, const std::string& name) const {
  const auto found = definitions_.find({domain, name});
  return found != definitions_.end() ? found->second.plugin : std::string();
}

}  // namespace tenon::ort
