#include "ops/classical/forest_layout.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon::cpu {
namespace {

enum class BranchMode : std::uint8_t { at_most, less, at_least, greater, equal, unequal, member };

/// The test `sign * x >= threshold`, or `>` if it is strict, as a node's scale and bound.
template <typename Real>
TreeNode<Real> ordering_node(Real sign, double threshold, bool is_strict) {
  using Limits = std::numeric_limits<Real>;
  if (is_strict && threshold == 0) {
    // The next number is subnormal, and a thread that flushes those would take it for 0.
    constexpr Real magnifier = 0x1p64;
    constexpr Real least = Limits::denorm_min() * magnifier;
    return {.scale = sign * magnifier, .bound = least};
  }
  if (is_strict && threshold == Limits::infinity()) {
    return {.scale = sign, .bound = Limits::quiet_NaN()};
  }
  const auto nearest = static_cast<Real>(threshold);
  const bool passes = is_strict ? nearest > threshold : nearest >= threshold;
  return {.scale = sign, .bound = passes ? nearest : std::nextafter(nearest, Limits::infinity())};
}

/// The attributes of a tenon.Forest node. A child is a branch's index, or -1 minus a leaf's.
class ForestLists {
 public:
  explicit ForestLists(kit::Node node)
      : roots_(node.integers("roots")),
        features_(node.integers("features")),
        modes_(node.integers("modes")),
        missing_is_true_(node.integers("missing_is_true")),
        true_children_(node.integers("true_children")),
        false_children_(node.integers("false_children")),
        member_ends_(node.integers("member_ends")),
        vote_ends_(node.integers("vote_ends")),
        targets_(node.integers("targets")),
        splits_(node.tensor("splits").elements<const double>()),
        members_(node.tensor("members").elements<const double>()),
        weights_(node.tensor("weights").elements<const double>()),
        sums_(node.text("aggregate") == "SUM" || node.text("aggregate") == "AVERAGE"),
        has_one_sum_(sums_ && node.integer("target_count") == 1) {}

  template <typename Real>
  std::optional<ForestLayout<Real>> lay_out() {
    if (!sort_branches()) {
      return std::nullopt;
    }
    ForestLayout<Real> layout;
    for (const std::int64_t root : roots_) {
      layout.depths.push_back(height(root));
      add_node(root, layout);
    }
    for (const std::int64_t branch : order_) {
      const bool is_nan_true = nan_is_true(branch);
      add_node((is_nan_true ? true_children_ : false_children_)[branch], layout);
      add_node((is_nan_true ? false_children_ : true_children_)[branch], layout);
    }
    layout.vote_starts.push_back(static_cast<std::uint32_t>(layout.votes.size()));
    return layout;
  }

 private:
  static constexpr std::int64_t unvisited = 0;
  static constexpr std::int64_t on_path = -1;

  static std::int64_t start(kit::Sizes ends, std::int64_t index) { return index == 0 ? 0 : ends[index - 1]; }
  BranchMode mode(std::int64_t branch) const { return static_cast<BranchMode>(modes_[branch]); }
  bool nan_is_true(std::int64_t branch) const {
    return missing_is_true_[branch] != 0 || mode(branch) == BranchMode::unequal;
  }
  std::int64_t height(std::int64_t child) const { return child < 0 ? 0 : heights_[child]; }

  /// Reverse postorder keeps each subtree together, and puts parents first even where they share a child. Returns
  /// false at a cycle.
  bool sort_branches() {
    heights_.assign(features_.size(), unvisited);
    std::vector<std::int64_t> path(roots_.begin(), roots_.end());
    while (!path.empty()) {
      const std::int64_t branch = path.back();
      if (branch < 0 || heights_[branch] > 0) {
        path.pop_back();
      } else if (heights_[branch] == on_path) {
        heights_[branch] = 1 + std::max(height(true_children_[branch]), height(false_children_[branch]));
        order_.push_back(branch);
      } else {
        heights_[branch] = on_path;
        if (height(true_children_[branch]) == on_path || height(false_children_[branch]) == on_path) {
          return false;
        }
        path.insert(path.end(), {true_children_[branch], false_children_[branch]});
      }
    }
    std::ranges::reverse(order_);
    first_children_.resize(features_.size());
    for (std::size_t rank = 0; rank < order_.size(); ++rank) {
      first_children_[order_[rank]] = static_cast<std::uint32_t>(roots_.size() + 2 * rank);
    }
    return true;
  }

  template <typename Real>
  void add_node(std::int64_t child, ForestLayout<Real>& layout) const {
    const auto position = static_cast<std::uint32_t>(layout.nodes.size());
    if (has_one_sum_) {
      layout.weights.push_back(0);
    } else {
      layout.vote_starts.push_back(static_cast<std::uint32_t>(layout.votes.size()));
    }
    if (child < 0) {
      layout.nodes.push_back({1, std::numeric_limits<Real>::quiet_NaN(), 0, position});
      add_votes(-1 - child, layout);
      return;
    }
    TreeNode<Real> node{};
    if (mode(child) < BranchMode::equal) {
      node = comparison<Real>(child);
    } else {
      layout.set_tests.resize(position);
      layout.set_tests.push_back(set_test(child));
    }
    node.feature = static_cast<std::uint32_t>(features_[child]);
    node.children = first_children_[child];
    layout.nodes.push_back(node);
  }

  template <typename Real>
  void add_votes(std::int64_t leaf, ForestLayout<Real>& layout) const {
    for (std::int64_t vote = start(vote_ends_, leaf); vote < vote_ends_[leaf]; ++vote) {
      if (has_one_sum_) {
        layout.weights.back() += weights_[vote];
      } else if (!sums_ || weights_[vote] != 0) {
        // A leaf of a random forest lists every class, though most are for just one.
        layout.votes.push_back({targets_[vote], weights_[vote]});
      }
    }
  }

  /// The second child is the one that NaN does not take.
  template <typename Real>
  TreeNode<Real> comparison(std::int64_t branch) const {
    const bool is_negated = nan_is_true(branch);
    if (std::isnan(splits_[branch])) {
      return {.scale = 1,
              .bound = is_negated ? -std::numeric_limits<Real>::infinity() : std::numeric_limits<Real>::quiet_NaN()};
    }
    const bool wants_less = mode(branch) == BranchMode::at_most || mode(branch) == BranchMode::less;
    const bool is_strict = mode(branch) == BranchMode::less || mode(branch) == BranchMode::greater;
    const Real sign = wants_less != is_negated ? -1 : 1;
    return ordering_node(sign, sign * splits_[branch], is_strict != is_negated);
  }

  SetTest set_test(std::int64_t branch) const {
    const std::int64_t first = start(member_ends_, branch);
    const std::span<const double> members = mode(branch) == BranchMode::member
                                                ? members_.subspan(first, member_ends_[branch] - first)
                                                : splits_.subspan(branch, 1);
    SetTest test{.members{members.begin(), members.end()},
                 .is_inverted = nan_is_true(branch) && mode(branch) != BranchMode::unequal};
    std::erase_if(test.members, [](double member) { return std::isnan(member); });
    std::ranges::sort(test.members);
    return test;
  }

  kit::Sizes roots_;
  kit::Sizes features_;
  kit::Sizes modes_;
  kit::Sizes missing_is_true_;
  kit::Sizes true_children_;
  kit::Sizes false_children_;
  kit::Sizes member_ends_;
  kit::Sizes vote_ends_;
  kit::Sizes targets_;
  std::span<const double> splits_;
  std::span<const double> members_;
  std::span<const double> weights_;
  bool sums_;
  bool has_one_sum_;

  std::vector<std::int64_t> order_;
  /// By branch.
  std::vector<std::int64_t> heights_;
  std::vector<std::uint32_t> first_children_;
};

}  // namespace

bool SetTest::passes(double value) const {
  return !std::isnan(value) && std::ranges::binary_search(members, value) != is_inverted;
}

template <typename Real>
std::optional<ForestLayout<Real>> ForestLayout<Real>::of(kit::Node node) {
  return ForestLists(node).lay_out<Real>();
}

template struct ForestLayout<float>;
template struct ForestLayout<double>;

}  // namespace tenon::cpu
