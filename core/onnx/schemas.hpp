// What each opset of ONNX allows, which is often less than a catalogue form does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/graph/graph.hpp"

namespace tenon::onnx {

/// The newest opset whose schemas this build has.
std::int64_t newest_known_opset();

/// Why ONNX's checker would refuse this standard node in a file of that opset, by its operands, their element types and
/// the names of its attributes. Nothing if it would not.
std::optional<std::string> schema_fault(const Graph& graph, const Node& node, std::int64_t opset);

}  // namespace tenon::onnx
