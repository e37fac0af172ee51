// Some nodes of one of ONNX Runtime's graphs, and the values that cross their boundary.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "ort_api.hpp"

namespace tenon::ort {

/// In running order.
using Nodes = std::span<const Ort::ConstNode>;
using Names = std::set<std::string, std::less<>>;

/// With those that its subgraphs read, and without the omitted ones.
std::vector<Ort::ConstValueInfo> values_read_by(Ort::ConstNode node);
std::vector<Ort::ConstValueInfo> values_made_by(Ort::ConstNode node);
/// Its own, or for a node with none one that is unique in its graph.
std::string node_name(Ort::ConstNode node);
bool is_tensor(Ort::ConstValueInfo value);

struct Region {
  /// Its outputs are the values that the graph gives, or that its other nodes read.
  Region(Ort::ConstGraph whole, Nodes members);

  Ort::ConstGraph graph;
  Nodes nodes;
  std::vector<Ort::ConstValueInfo> inputs;
  std::vector<Ort::ConstValueInfo> constants;
  std::vector<Ort::ConstValueInfo> outputs;
};

}  // namespace tenon::ort
