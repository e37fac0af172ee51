// Imports models that are written as text, and prints the graphs that come of them.
#pragma once

#include <string>
#include <vector>

#include "core/onnx/import.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

inline const OpRegistry& built_in_operators() {
  static const OpRegistry registry;
  return registry;
}

inline Graph imported(const std::string& text, std::int64_t opset = newest_opset) {
  return import_onnx_bytes(model_bytes(text, opset), built_in_operators());
}

/// As in "a, -, b", where - is an omitted operand.
inline std::string names(const Graph& graph, const std::vector<ValueId>& values) {
  std::string text;
  for (const ValueId value : values) {
    text += (text.empty() ? "" : ", ") + (value == no_value ? "-" : graph.values[value].name);
  }
  return text;
}

/// As in "t = Relu(x); y = Neg(t)".
inline std::string listing(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    text += text.empty() ? "" : "; ";
    text += names(graph, node.outputs) + " = " + node.op + "(" + names(graph, node.inputs) + ")";
  }
  return text;
}

}  // namespace tenon::testing
