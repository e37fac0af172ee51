// A forest laid out so that a step down a tree is one comparison and one addition, with no jump to predict.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenon/kit/node.hpp"

namespace tenon::cpu {

/// A step leads to `children`, or to the node after it if `scale * sample[feature] >= bound`. So NaN always takes the
/// first, and the sign of the scale says on which side the others join it. A leaf leads to itself.
template <typename Real>
struct TreeNode {
  Real scale;  ///< 0 for a SetTest.
  Real bound;
  std::uint32_t feature;
  std::uint32_t children;
};

/// For a branch that tests equality or membership. Any number but NaN takes the second child if it `passes`.
struct SetTest {
  std::vector<double> members;  ///< Sorted.
  bool is_inverted = false;

  bool passes(double value) const;
};

struct Vote {
  std::int64_t target;
  double weight;
};

/// The roots come first, and every child after its parent. Each list but `depths` and `votes` is indexed by node.
template <typename Real>
struct ForestLayout {
  /// Of a tenon.Forest node. None if its branches form a cycle.
  static std::optional<ForestLayout> of(kit::Node node);

  std::vector<TreeNode<Real>> nodes;
  /// By tree: the steps to its deepest leaf.
  std::vector<std::int64_t> depths;
  /// Empty if no branch has one.
  std::vector<SetTest> set_tests;

  /// Where a forest sums a single target, a leaf has its total here. Otherwise this is empty.
  std::vector<double> weights;
  /// A leaf's votes run up to the start of the next node's.
  std::vector<std::uint32_t> vote_starts;
  std::vector<Vote> votes;
};

}  // namespace tenon::cpu
