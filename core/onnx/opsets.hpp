// Brings a graph's nodes to one version of each domain, as a file needs them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/infer/static_inferer.hpp"
#include "core/onnx/export.hpp"

namespace tenon::onnx {

/// Leaves out defaults, since an older opset may lack the attribute, but states what ONNX cannot do without.
void spell_attributes(Node& node, const Definition& definition);
/// For a file of opset 29 or later, which gave HammingWindow other default coefficients.
void spell_hamming_coefficients(Node& node);

/// Rewrites the nodes that need it, and returns the version of each domain. `typed` is what inference made of the
/// model. The values that it adds may have types.
std::map<std::string, std::int64_t> settle_opsets(Graph& model, TypedGraph& typed, const OpRegistry& registry,
                                                  const ExportSettings& settings);

}  // namespace tenon::onnx
