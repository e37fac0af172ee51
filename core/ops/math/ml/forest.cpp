// Reading both of ONNX's layouts of trees. The rule of the result checks its indices.
#include "core/ops/math/ml/forest.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "core/ops/math/ml/domain.hpp"

namespace tenon::math {
namespace {

constexpr std::array<std::string_view, 6> mode_names{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                     "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr std::int64_t member_mode = 6;

std::int64_t leaf_child(std::int64_t leaf) { return -1 - leaf; }

template <typename List>
List of_length(std::size_t length, std::string_view name, List list) {
  if (list.size() != length) {
    invalid("{} must have {} values, as the lists beside it do, got {}", name, length, list.size());
  }
  return list;
}

Integers integers_of(const Attributes& attributes, std::string_view name, std::size_t length) {
  return of_length(length, name, attributes.integers(name));
}

std::vector<double> reals_of(const Attributes& attributes, const std::string& name, std::size_t length) {
  return of_length(length, name, one_of(attributes, {name, name + "_as_tensor"})->doubles());
}

Integers missing_flags(const Attributes& attributes, std::size_t length) {
  constexpr std::string_view name = "nodes_missing_value_tracks_true";
  const bool is_set = attributes.has(name) && !attributes.integers(name).empty();
  return is_set ? integers_of(attributes, name, length) : Integers(length, 0);
}

Integers children_of(const Attributes& attributes, const std::string& side, std::size_t length) {
  Integers children = integers_of(attributes, "nodes_" + side + "nodeids", length);
  const Integers is_leaf = integers_of(attributes, "nodes_" + side + "leafs", length);
  for (std::size_t branch = 0; branch < length; ++branch) {
    if (children[branch] < 0) {
      invalid("nodes_{}nodeids must not be negative, got {}", side, children[branch]);
    }
    children[branch] = is_leaf[branch] != 0 ? leaf_child(children[branch]) : children[branch];
  }
  return children;
}

/// Each branch that tests membership takes the values up to the next NaN.
void read_members(const Attributes& attributes, Forest& forest) {
  const std::vector<double> values =
      attributes.has("membership_values") ? attributes.tensor("membership_values")->doubles() : std::vector<double>();
  auto next = values.begin();
  for (const std::int64_t mode : forest.modes) {
    if (mode == member_mode) {
      const auto end = std::find_if(next, values.end(), [](double value) { return std::isnan(value); });
      if (end == values.end()) {
        invalid("membership_values must have a set that ends with NaN for each branch that tests membership");
      }
      forest.members.insert(forest.members.end(), next, end);
      next = end + 1;
    }
    forest.member_ends.push_back(std::ssize(forest.members));
  }
}

std::int64_t mode_number(const std::string& name) {
  const auto* found = std::find(mode_names.begin(), mode_names.end(), name);
  if (found == mode_names.end()) {
    invalid("nodes_modes must hold LEAF or a comparison such as BRANCH_LEQ, got \"{}\"", name);
  }
  return found - mode_names.begin();
}

/// The branch or leaf that stands for each pair of a tree's and a node's id.
class NodeIds {
 public:
  NodeIds(const Integers& trees, const Integers& nodes, const std::vector<std::string>& modes) {
    std::int64_t branches = 0;
    for (std::size_t index = 0; index < trees.size(); ++index) {
      const std::int64_t child = modes[index] == "LEAF" ? leaf_child(leaf_count_++) : branches++;
      if (!children_.emplace(std::pair(trees[index], nodes[index]), child).second) {
        invalid("tree {} has node {} twice", trees[index], nodes[index]);
      }
    }
  }

  std::int64_t leaf_count() const { return leaf_count_; }
  std::int64_t child(std::int64_t tree, std::int64_t node) const {
    const auto found = children_.find({tree, node});
    if (found == children_.end()) {
      invalid("tree {} has no node {}", tree, node);
    }
    return found->second;
  }

 private:
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> children_;
  std::int64_t leaf_count_ = 0;
};

void read_votes(const Attributes& attributes, const std::string& prefix, const NodeIds& ids, Forest& forest) {
  const Integers& targets = attributes.integers(prefix + "_ids");
  const Integers trees = integers_of(attributes, prefix + "_treeids", targets.size());
  const Integers nodes = integers_of(attributes, prefix + "_nodeids", targets.size());
  const std::vector<double> weights = reals_of(attributes, prefix + "_weights", targets.size());
  std::vector<std::vector<std::size_t>> votes_of_leaf(ids.leaf_count());
  for (std::size_t vote = 0; vote < targets.size(); ++vote) {
    // Old converters gave votes to branches too, where no walk ends.
    if (const std::int64_t child = ids.child(trees[vote], nodes[vote]); child < 0) {
      votes_of_leaf[-1 - child].push_back(vote);
    }
  }
  for (const std::vector<std::size_t>& votes : votes_of_leaf) {
    for (const std::size_t vote : votes) {
      forest.targets.push_back(targets[vote]);
      forest.weights.push_back(weights[vote]);
    }
    forest.vote_ends.push_back(std::ssize(forest.targets));
  }
}

ConstantPtr tensor_of(const std::vector<double>& values) {
  return Constant::from_doubles(DType::float64, {std::ssize(values)}, values);
}

}  // namespace

Forest Forest::from_arrays(const Attributes& attributes) {
  Forest forest;
  forest.roots = attributes.integers("tree_roots");
  forest.features = attributes.integers("nodes_featureids");
  const std::size_t branches = forest.features.size();
  forest.modes = of_length(branches, "nodes_modes", attributes.tensor("nodes_modes")->integers());
  forest.splits = of_length(branches, "nodes_splits", attributes.tensor("nodes_splits")->doubles());
  forest.missing_is_true = missing_flags(attributes, branches);
  forest.true_children = children_of(attributes, "true", branches);
  forest.false_children = children_of(attributes, "false", branches);
  read_members(attributes, forest);
  forest.targets = attributes.integers("leaf_targetids");
  forest.weights = of_length(forest.targets.size(), "leaf_weights", attributes.tensor("leaf_weights")->doubles());
  forest.vote_ends.resize(forest.targets.size());
  std::iota(forest.vote_ends.begin(), forest.vote_ends.end(), 1);
  return forest;
}

Forest Forest::from_node_ids(const Attributes& attributes, const std::string& vote_prefix) {
  const std::vector<std::string>& kinds = attributes.texts("nodes_modes");
  const std::size_t count = kinds.size();
  const Integers trees = integers_of(attributes, "nodes_treeids", count);
  const Integers nodes = integers_of(attributes, "nodes_nodeids", count);
  const Integers tested = integers_of(attributes, "nodes_featureids", count);
  const Integers if_true = integers_of(attributes, "nodes_truenodeids", count);
  const Integers if_false = integers_of(attributes, "nodes_falsenodeids", count);
  const Integers missing = missing_flags(attributes, count);
  const std::vector<double> thresholds = reals_of(attributes, "nodes_values", count);
  const NodeIds ids(trees, nodes, kinds);

  Forest forest;
  std::set<std::int64_t> rooted;
  for (std::size_t index = 0; index < count; ++index) {
    if (rooted.insert(trees[index]).second) {
      forest.roots.push_back(ids.child(trees[index], nodes[index]));
    }
    if (kinds[index] != "LEAF") {
      forest.features.push_back(tested[index]);
      forest.modes.push_back(mode_number(kinds[index]));
      forest.missing_is_true.push_back(missing[index]);
      forest.true_children.push_back(ids.child(trees[index], if_true[index]));
      forest.false_children.push_back(ids.child(trees[index], if_false[index]));
      forest.member_ends.push_back(0);
      forest.splits.push_back(thresholds[index]);
    }
  }
  read_votes(attributes, vote_prefix, ids, forest);
  return forest;
}

Term Forest::scores(const Term& x, std::int64_t target_count, std::string aggregate) const {
  Node node{.domain = "tenon", .op = "Forest", .inputs = {as_rows(x.widened()).id()}};
  node.attributes = {
      {"roots", roots},
      {"features", features},
      {"modes", modes},
      {"missing_is_true", missing_is_true},
      {"true_children", true_children},
      {"false_children", false_children},
      {"member_ends", member_ends},
      {"splits", tensor_of(splits)},
      {"members", tensor_of(members)},
      {"vote_ends", vote_ends},
      {"targets", targets},
      {"weights", tensor_of(weights)},
      {"target_count", target_count},
      {"aggregate", std::move(aggregate)},
  };
  return {x.builder(), x.builder().add(std::move(node), 1)[0]};
}

}  // namespace tenon::math
