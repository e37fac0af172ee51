// Writes the body of a new If, Loop or Scan node. It is typed as it grows, so that gradients can be written into it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/autodiff/chain_rule.hpp"

namespace tenon {

/// Undoes inference, in its subgraphs too, which is then free to find other types for another variant.
Node untyped(Node node, const OpRegistry& registry);

class SubgraphWriter {
 public:
  explicit SubgraphWriter(const Inference& inference) : inference_(inference), inferer_(inference, graph_, checks_) {}
  SubgraphWriter(const SubgraphWriter&) = delete;
  SubgraphWriter& operator=(const SubgraphWriter&) = delete;

  Builder& builder() { return inferer_; }
  /// In order. The captured ones come last.
  ValueId add_input(ValueType type);

  /// Adds the nodes of a typed graph, on these inputs, and returns its outputs. At most once.
  std::vector<ValueId> replay(const Graph& typed, std::span<const ValueId> inputs);
  /// Adds the way back through what was replayed. A gradient that is zero is no_value.
  std::vector<ValueId> differentiate(std::span<const ValueId> sources, std::vector<Seed> seeds);

  /// Without the nodes that no output needs.
  Subgraph finish(std::string name, std::span<const ValueId> outputs);

 private:
  void keep_new_nodes();

  const Inference& inference_;
  Graph graph_;
  CheckList checks_;  ///< Dropped, since the subgraph is inferred again with its node.
  NodeInferer inferer_;
  std::vector<Node> replayed_;
};

}  // namespace tenon
