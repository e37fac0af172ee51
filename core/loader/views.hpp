// The host's side of tenon_tensor, tenon_node and tenon_dim: how plugins are shown the graph.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"
#include "tenon/abi/node.h"

namespace tenon {

inline const tenon_dim* handle_of(const Dim& size) { return reinterpret_cast<const tenon_dim*>(&size); }
inline const Dim& dim_of(const tenon_dim* handle) { return *reinterpret_cast<const Dim*>(handle); }

/// Views never move, since plugins keep pointers to them.
class TensorView : public tenon_tensor {
 public:
  /// Sizes that are not constants read as unknown.
  TensorView(const ValueType& type, ValueId value, bool is_result = false);
  TensorView(const TensorView&) = delete;
  TensorView& operator=(const TensorView&) = delete;

  /// For a pointer that came from a node view.
  static const TensorView& of(const tenon_tensor* tensor) { return *static_cast<const TensorView*>(tensor); }

  ValueId value() const { return value_; }
  const ValueType& type() const { return type_; }
  /// Gives it other sizes, which must be as many as it has.
  void resize(std::span<const std::int64_t> sizes);

 private:
  ValueType type_;
  ValueId value_;
  std::vector<std::int64_t> sizes_;
};

class NodeView : public tenon_node {
 public:
  /// The node, the tensors and the members must outlive the view. Omitted operands are null. Facts
  /// whose values are all constants read as attributes; the others hide attributes of their name.
  NodeView(const Node& node, std::span<const Fact> facts, std::vector<const tenon_tensor*> input_views,
           std::vector<const tenon_tensor*> output_views, const tenon_host* owner_host,
           std::vector<const tenon_node*> member_views = {});
  NodeView(const NodeView&) = delete;
  NodeView& operator=(const NodeView&) = delete;
  ~NodeView();

  static const NodeView& of(const tenon_node* view) { return *static_cast<const NodeView*>(view); }

  const Node& node() const { return node_; }

  /// The facts that are known, then the attributes that no fact hides.
  std::span<const tenon_attribute> attributes() const;
  /// Ends the life of the attributes that were shown before.
  void set_facts(std::span<const Fact> facts);

 private:
  class AttributeTable;

  const Node& node_;
  std::vector<const tenon_tensor*> inputs_;
  std::vector<const tenon_tensor*> outputs_;
  std::vector<const tenon_node*> members_;
  std::unique_ptr<AttributeTable> attributes_;  ///< Null if there are none.
};

}  // namespace tenon
