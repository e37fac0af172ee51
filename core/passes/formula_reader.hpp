// Reads a graph's arithmetic backward and forward, for the passes that recognise formulas.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "core/passes/region_editor.hpp"

namespace tenon {

/// Gathers the nodes that a match steps on. Copy it to try a branch that may fail.
class FormulaReader {
 public:
  /// `is_free` says, by node number, which nodes may be claimed.
  FormulaReader(const Graph& graph, const std::vector<const Node*>& nodes, const std::vector<bool>& is_free,
                const RegionEditor& editor)
      : graph_(&graph), nodes_(&nodes), is_free_(&is_free), editor_(&editor) {}

  const ValueType& type(ValueId value) const { return graph_->type(value); }
  const std::vector<std::size_t>& members() const { return members_; }

  /// These claim the node and return it if it is free and this standard operator; else they return null.
  const Node* claim(std::size_t number, std::string_view op);
  const Node* producer(ValueId value, std::string_view op) { return claim(editor_->producer(value), op); }
  const Node* sole_consumer(ValueId value, std::string_view op);

  /// The value of a floating constant with one element.
  std::optional<double> scalar(ValueId value) const;
  /// Whether a number is the wanted one, as nearly as the type can hold it.
  static bool is_near(double given, double wanted, DType dtype);

  /// The other input of a node with two.
  static ValueId other_input(const Node& node, ValueId input) { return node.input(node.input(0) == input ? 1 : 0); }

  /// Steps back over one multiplication or division by a scalar, which goes into `factor`.
  bool unscale(ValueId& value, double& factor);

 private:
  const Graph* graph_;
  const std::vector<const Node*>* nodes_;
  const std::vector<bool>* is_free_;
  const RegionEditor* editor_;
  std::vector<std::size_t> members_;
};

}  // namespace tenon
