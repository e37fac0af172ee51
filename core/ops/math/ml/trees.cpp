// The three tree ensembles, which all become a Forest and some standard operators.
#include <algorithm>
#include <array>

#include "core/ops/math/ml/domain.hpp"
#include "core/ops/math/ml/forest.hpp"
#include "shape_inference/rules/math/classical.hpp"

namespace tenon::math {
namespace {

/// The word for an attribute that TreeEnsemble gives as a number.
const char* word_for(const Node& node, std::string_view name, std::initializer_list<const char*> words) {
  const std::int64_t number = node.attributes.integer(name);
  if (number < 0 || number >= std::ssize(words)) {
    invalid("{} must be from 0 to {}, got {}", name, words.size() - 1, number);
  }
  return std::data(words)[number];
}

/// One for each target, or none.
std::vector<double> base_values(const Node& node) {
  for (const char* name : {"base_values", "base_values_as_tensor"}) {
    if (node.attributes.has(name)) {
      return constant_of(*node.attributes.find(name))->doubles();
    }
  }
  return {};
}

Term plus_base(const Term& scores, const std::vector<double>& base, std::int64_t targets) {
  if (!base.empty() && std::ssize(base) != targets) {
    invalid("there must be a base value for each of the {} targets, got {}", targets, base.size());
  }
  return base.empty() ? scores : scores + numbers(scores, base);
}

Term ensemble(const Term& x, const Node& node) {
  const char* aggregate = word_for(node, "aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"});
  const Term scores = Forest::from_arrays(node.attributes).scores(x, node.attributes.integer("n_targets"), aggregate);
  return transformed(scores,
                     word_for(node, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

std::vector<ValueId> regress_by_forest(Builder& builder, const Node& node) {
  const std::int64_t targets = node.attributes.integer("n_targets");
  const Forest forest = Forest::from_node_ids(node.attributes, "target");
  const Term votes = forest.scores({builder, node.input(0)}, targets, node.attributes.text("aggregate_function"));
  const Term scores = plus_base(votes, base_values(node), targets).as(DType::float32);
  return {transformed(scores, node.attributes.text("post_transform")).id()};
}

/// Where all votes are for one of two classes, they are the second's score: a probability if no weight is
/// negative and nothing transforms it, and else a margin.
Term scores_of_two_classes(const Term& x, const Node& node, Forest forest) {
  std::fill(forest.targets.begin(), forest.targets.end(), 0);
  const std::vector<double> base = base_values(node);
  // Five votes of 0.1F add up to just over a half in float64, and must tie with the other five.
  const Term second = (forest.scores(x, 1, "SUM") + (base.empty() ? 0 : base.back())).as(DType::float32);
  const bool is_probability =
      node.attributes.text("post_transform") == "NONE" &&
      std::all_of(forest.weights.begin(), forest.weights.end(), [](double weight) { return weight >= 0; });
  const Term opposed = second * numbers(second, {-1, 1});
  return is_probability ? opposed + numbers(second, {1, 0}) : opposed;
}

std::vector<ValueId> classify_by_forest(Builder& builder, const Node& node) {
  const ConstantPtr labels = one_of(node.attributes, {"classlabels_int64s", "classlabels_strings"});
  const Term x(builder, node.input(0));
  const Forest forest = Forest::from_node_ids(node.attributes, "class");
  const bool votes_alike =
      std::adjacent_find(forest.targets.begin(), forest.targets.end(), std::not_equal_to()) == forest.targets.end();
  const Term scores = labels->count() == 2 && votes_alike
                          ? scores_of_two_classes(x, node, forest)
                          : plus_base(forest.scores(x, labels->count(), "SUM"), base_values(node), labels->count());
  return classified(scores, labels, node.attributes.text("post_transform"));
}

Define with_required(Define definition, tenon_attribute_kind kind, std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    definition.required(name, kind);
  }
  return definition;
}

Define define_trees(OpRegistry& registry, const char* name, std::string_view signature, std::int64_t since_version) {
  const Define definition = registry.define_in(ml_domain, name, signature, since_version)
                                .optional("nodes_missing_value_tracks_true", TENON_ATTRIBUTE_INTS);
  return with_required(definition, TENON_ATTRIBUTE_INTS,
                       {"nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids"});
}

Define define_with_node_ids(OpRegistry& registry, const char* name, std::string_view signature,
                            const std::string& votes) {
  Define definition = with_post_transform(define_trees(registry, name, signature, 1));
  with_required(definition, TENON_ATTRIBUTE_INTS,
                {"nodes_treeids", "nodes_nodeids", votes + "_treeids", votes + "_nodeids", votes + "_ids"});
  for (const std::string& floats :
       std::array<std::string, 4>{"base_values", "nodes_values", "nodes_hitrates", votes + "_weights"}) {
    definition.optional(floats, TENON_ATTRIBUTE_FLOATS).optional(floats + "_as_tensor", TENON_ATTRIBUTE_TENSOR);
  }
  return definition.required("nodes_modes", TENON_ATTRIBUTE_STRINGS);
}

void define_forest(OpRegistry& registry) {
  Define definition = registry.define_in("tenon", "Forest", "X: number -> Y: float64");
  with_required(definition, TENON_ATTRIBUTE_TENSOR, {"splits", "members", "weights"});
  with_required(definition, TENON_ATTRIBUTE_INTS,
                {"roots", "features", "modes", "missing_is_true", "true_children", "false_children", "member_ends",
                 "vote_ends", "targets"})
      .required("target_count", TENON_ATTRIBUTE_INT)
      .choice("aggregate", {"SUM", "AVERAGE", "MIN", "MAX"})
      .rule(rules::forest)
      .form(
          "What every tree ensemble becomes. A root or a child is a branch's index, or -1 minus a leaf's. `modes` are "
          "TreeEnsemble's. A branch's `members`, and a leaf's `targets` and `weights`, run from the end of the last "
          "one's to its own. Every index is in range, but branches may form a cycle. A target with no vote scores 0.");
}

}  // namespace

void define_ml_trees(OpRegistry& registry) {
  define_forest(registry);
  Define arrays = define_trees(registry, "TreeEnsemble", "X: T -> Y: T where T: float", 5);
  with_required(arrays, TENON_ATTRIBUTE_INTS, {"tree_roots", "nodes_trueleafs", "nodes_falseleafs", "leaf_targetids"});
  with_required(arrays, TENON_ATTRIBUTE_TENSOR, {"nodes_modes", "nodes_splits", "leaf_weights"})
      .required("n_targets", TENON_ATTRIBUTE_INT)
      .optional("membership_values", TENON_ATTRIBUTE_TENSOR)
      .optional("nodes_hitrates", TENON_ATTRIBUTE_TENSOR)
      .attribute("aggregate_function", 1)
      .attribute("post_transform", 0)
      .lowered(formula(ensemble));
  define_with_node_ids(registry, "TreeEnsembleRegressor", "X: number -> Y: float32", "target")
      .required("n_targets", TENON_ATTRIBUTE_INT)
      .choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})
      .lowered(regress_by_forest);
  define_with_node_ids(registry, "TreeEnsembleClassifier", "X: number -> Y: string|int64, Z: float32", "class")
      .optional("classlabels_int64s", TENON_ATTRIBUTE_INTS)
      .optional("classlabels_strings", TENON_ATTRIBUTE_STRINGS)
      .lowered(classify_by_forest);
}

}  // namespace tenon::math
