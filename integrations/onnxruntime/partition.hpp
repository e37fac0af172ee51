// Divides a graph between Tenon and the session's other providers.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "model_writer.hpp"
#include "tenon/program.hpp"

namespace tenon::ort {

struct LeftNode {
  Ort::ConstNode node;
  std::string reason;
};

struct Partition {
  /// Each becomes one Program. No path leads from one back to itself through other nodes.
  std::vector<std::vector<Ort::ConstNode>> groups;
  std::vector<LeftNode> left;
};

class Partitioner {
 public:
  explicit Partitioner(Runtime runtime);

  /// ONNX Runtime offers a subgraph before the node that holds it. If Tenon supports all of that node, nothing is
  /// claimed then, so that the node can be claimed whole.
  Partition partition(Ort::ConstGraph graph, const InputSizes& sizes) const;

 private:
  /// Why each node is left, by its id.
  using Reasons = std::map<std::size_t, std::string>;

  std::string why_unknown(Ort::ConstNode node) const;
  Reasons refusals(const Region& region, const InputSizes& sizes) const;
  bool supports_whole(Ort::ConstGraph subgraph, const InputSizes& sizes) const;

  Runtime runtime_;
  /// Their domains and names.
  std::set<std::pair<std::string, std::string>> operators_;
};

}  // namespace tenon::ort
