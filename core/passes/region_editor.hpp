// Replaces convex regions of a list of nodes, and keeps the list in running order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// Works on node numbers. The first nodes are the list's; each replacement adds one that stands for its region.
class RegionEditor {
 public:
  static constexpr std::size_t no_node = static_cast<std::size_t>(-1);

  struct Region {
    std::vector<std::size_t> members;  ///< In running order.
    std::vector<ValueId> inputs;       ///< What members read from outside, sorted.
    std::vector<ValueId> made;         ///< Everything that members make, sorted.
    std::vector<ValueId> outputs;      ///< The part of that which is read outside.
    /// The nodes before the last member that depend on the region, and so have to move behind it.
    std::vector<std::size_t> dependents;

    bool reads(ValueId value) const { return std::ranges::binary_search(inputs, value); }
    bool makes(ValueId value) const { return std::ranges::binary_search(made, value); }
  };

  /// The nodes must stay in place while the editor is used.
  RegionEditor(std::vector<const Node*> nodes, std::size_t value_count, const std::vector<bool>& is_result);

  /// As in the list before any replacement.
  std::size_t producer(ValueId value) const { return value < producers_.size() ? producers_[value] : no_node; }
  std::span<const std::size_t> consumers(ValueId value) const;
  bool is_result(ValueId value) const { return value < is_result_.size() && is_result_[value]; }
  bool is_replaced(std::size_t node) const { return owners_[node] != node; }

  /// Throws if the members repeat, or if a path leaves the region and comes back to it.
  Region examine(std::vector<std::size_t> members) const;
  /// Returns the number of the node that stands for the region, which reads nothing but its inputs.
  std::size_t replace(const Region& region);

  /// The nodes that are left, in running order.
  std::vector<std::size_t> order() const;

 private:
  void find_dependents(Region& region) const;

  std::vector<const Node*> nodes_;
  const std::vector<bool>& is_result_;
  std::vector<std::size_t> producers_;
  std::vector<std::vector<std::size_t>> consumers_;
  /// By node: the one that stands for it now.
  std::vector<std::size_t> owners_;
  /// By node: its place in `order_`, which has no_node where a member was.
  std::vector<std::size_t> positions_;
  std::vector<std::size_t> order_;
  /// By replacement: the values that it makes.
  std::vector<std::vector<ValueId>> replacement_outputs_;
};

}  // namespace tenon
