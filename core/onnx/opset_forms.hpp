// Writes a node of the catalogue in the form that one opset has for it: the reverse of its upgrades.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/graph/graph.hpp"

namespace tenon::onnx {

inline constexpr std::int64_t oldest_written_opset = 13;

/// Why a file of that opset cannot hold the typed node with its meaning; nothing if it can. A plugin's operator always
/// can, in its own domain.
std::optional<std::string> why_not_in_opset(const Graph& graph, const Node& node, std::int64_t opset);

/// The node as such a file has it. It reads no value that the typed node does not.
Node in_opset(const Graph& graph, const Node& node, std::int64_t opset);

}  // namespace tenon::onnx
