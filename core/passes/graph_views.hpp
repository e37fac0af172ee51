// The ABI's views of some of a graph's nodes, made on demand, in which one value is one pointer.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "core/loader/plugins.hpp"
#include "core/loader/views.hpp"

namespace tenon {

/// What a backend's pass left on the node that stands for its region.
struct FusedKernel {
  Kernel kernel;
  std::shared_ptr<void> user;
  /// The kernel reads the node's first inputs. The rest are read by members, should the kernel decline.
  std::size_t input_count = 0;
  /// The position in the body of each member, in the order in which the pass listed them.
  std::vector<std::size_t> members;
  /// Set for a region of abi/regions.h: its members as a graph with values of its own, and the backend's opset.
  std::shared_ptr<const Graph> region;
  std::int64_t opset = 0;
};

/// The inputs that a node's kernel is shown.
std::span<const ValueId> kernel_inputs(const Node& node);

/// Where views get their types: from the graph as it was inferred, or from the concrete sizes of a plan.
class TypeSource {
 public:
  TypeSource(const Graph& graph, const std::vector<bool>& is_result) : graph_(graph), is_result_(is_result) {}
  virtual ~TypeSource() = default;

  virtual ValueType type(ValueId value) const { return graph_.type(value); }
  virtual std::vector<Fact> facts(const Node& node) const { return node.facts; }
  /// The number of each symbol; empty unless the sizes are concrete.
  virtual Bindings bindings() const { return {}; }
  bool is_result(ValueId value) const { return value < is_result_.size() && is_result_[value]; }

 private:
  const Graph& graph_;
  const std::vector<bool>& is_result_;
};

class GraphViews {
 public:
  explicit GraphViews(const tenon_host* host) : host_(host) {}

  /// Null for no_value.
  const tenon_tensor* tensor(ValueId value, const TypeSource& types);
  /// A new view of a node, which must outlive it.
  const tenon_node* node(const Node& node, const TypeSource& types);

  /// For bringing the views up to other sizes while no plugin holds them.
  std::map<ValueId, TensorView>& tensors() { return tensors_; }
  std::list<NodeView>& nodes() { return nodes_; }

 private:
  const tenon_host* host_;
  std::map<ValueId, TensorView> tensors_;
  std::list<NodeView> nodes_;
};

}  // namespace tenon
