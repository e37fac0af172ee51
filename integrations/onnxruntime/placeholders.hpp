// Declares plugins' operators to ONNX Runtime, which refuses a model with an operator that it does not know.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "ort_api.hpp"
#include "tenon/support.hpp"

namespace tenon::ort {

/// A custom operator that states element types, and has no kernel: Tenon claims its nodes, and checks them.
class Placeholder : public OrtCustomOp {
 public:
  struct Side {
    std::vector<ONNXTensorElementDataType> types;  ///< Undefined for any.
    bool ends_variadic = false;
  };

  Placeholder(std::string name, Side inputs, Side outputs);

 private:
  std::string name_;
  Side inputs_;
  Side outputs_;
};

class Placeholders {
 public:
  explicit Placeholders(const std::vector<OperatorInfo>& operators);

  /// They live as long as this does.
  std::vector<OrtCustomOpDomain*> domains() const;
  /// The plugin that defines an operator, or an empty name.
  std::string plugin_of(const std::string& domain, const std::string& name) const;

 private:
  std::deque<Placeholder> operators_;
  std::map<std::string, Ort::CustomOpDomain> domains_;
  std::map<std::pair<std::string, std::string>, OperatorInfo> definitions_;
};

}  // namespace tenon::ort
