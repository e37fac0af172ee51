// Decides what a node of a file stands for: an operator, a constant or a call.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "core/onnx/message.hpp"
#include "core/ops/registry.hpp"

namespace tenon::onnx {

/// The imported version of each domain. The standard domain is the empty one.
using Opsets = std::map<std::string_view, std::int64_t>;

struct Function {
  const onnx_FunctionProto* proto = nullptr;
  Opsets opsets;  ///< Its own imports, over the model's.
};

struct Target {
  enum class Kind : std::uint8_t { unknown, defined, constant, call };

  Kind kind = Kind::unknown;
  std::string_view domain;
  std::string_view op;
  std::int64_t opset = 0;  ///< 0 if the domain is not imported.
  const Function* function = nullptr;
  const Definition* definition = nullptr;

  /// Whether graph attributes become subgraphs. Those of other operators mean what their plugin likes.
  bool has_subgraphs() const { return kind == Kind::defined && (domain.empty() || domain == "ai.onnx.preview"); }
};

class Resolver {
 public:
  /// Both must outlive this.
  Resolver(const onnx_ModelProto* model, const OpRegistry& registry);

  const Opsets& model_opsets() const { return opsets_; }
  const OpRegistry& registry() const { return registry_; }

  /// Throws if the node is standard, and its opset is missing or too new.
  Target resolve(const onnx_NodeProto* node, const Opsets& opsets) const;

 private:
  /// Domain, name and overload.
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  const OpRegistry& registry_;
  Opsets opsets_;
  std::map<FunctionKey, Function> functions_;
};

}  // namespace tenon::onnx
