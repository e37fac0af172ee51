// Writes a graph as an ONNX model.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/ops/registry.hpp"
#include "tenon/config.hpp"

namespace tenon {

struct ExportSettings {
  /// The name of the file beside the model to which weights may go; empty if they must stay in the model.
  std::string data_file;
  /// Whether they go there even if they would fit in the model.
  bool uses_data_file = false;
  /// Whether a plugin's operator that has a decomposition is written as its parts.
  bool decomposes = false;
  Limits limits;
};

struct ExportedModel {
  std::string bytes;
  /// The contents of the data file, in pieces; none if it is not needed.
  std::vector<std::string_view> data;
  /// What the pieces point into.
  std::vector<ConstantPtr> weights;
};

/// `model` is sorted and not typed, like an imported graph. Its nodes may be of any mix of opsets.
ExportedModel export_onnx(Graph model, const OpRegistry& registry, const ExportSettings& settings);

/// As an attribute holds a type.
std::string encode_type(const DeclaredType& type);

}  // namespace tenon
