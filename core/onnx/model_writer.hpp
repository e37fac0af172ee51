// Builds a model's messages from a graph whose nodes are as the file should have them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/onnx/export.hpp"

namespace tenon::onnx {

/// What a file states beside its nodes and weights.
struct ModelOutline {
  /// By domain. The standard one is always there.
  std::map<std::string, std::int64_t> opsets;
  std::vector<DeclaredType> inputs;
  std::vector<DeclaredType> outputs;
  std::map<ValueId, DeclaredType> inner_values;
};

ExportedModel write_model(const Graph& model, const ModelOutline& outline, const ExportSettings& settings);

}  // namespace tenon::onnx
