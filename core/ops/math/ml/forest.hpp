// One layout for the decision trees that ONNX writes in two.
#pragma once

#include <string>
#include <vector>

#include "core/ops/math/term.hpp"

namespace tenon::math {

/// The attributes of the operator `tenon.Forest`, whose definition says what they mean.
struct Forest {
  /// From a TreeEnsemble.
  static Forest from_arrays(const Attributes& attributes);
  /// From a TreeEnsembleRegressor, whose votes have the prefix "target", or a TreeEnsembleClassifier ("class").
  static Forest from_node_ids(const Attributes& attributes, const std::string& vote_prefix);

  /// Shaped [samples, target_count], in float64.
  Term scores(const Term& x, std::int64_t target_count, std::string aggregate) const;

  Integers roots;

  // For each branch.
  Integers features;
  Integers modes;
  Integers missing_is_true;
  Integers true_children;
  Integers false_children;
  Integers member_ends;
  std::vector<double> splits;

  std::vector<double> members;

  // For each leaf, and for each of its votes.
  Integers vote_ends;
  Integers targets;
  std::vector<double> weights;
};

}  // namespace tenon::math
