// Checks that a table or a forest refers only to what it holds, so that no kernel has to.
#include "shape_inference/rules/math/classical.hpp"

#include <algorithm>

#include "shape_inference/rules/math/operands.hpp"

namespace tenon::rules {
namespace {

constexpr std::int64_t last_branch_mode = 6;

void require_label_type(std::string_view what, DType dtype) {
  if (!is_arithmetic(dtype) && dtype != DType::string) {
    invalid("{} must be numbers or strings, got {}", what, dtype);
  }
}

/// Requires `count` values in [low, end).
void require_indices(Rule& rule, std::string_view name, std::int64_t count, std::int64_t low, std::int64_t end) {
  const Integers& values = rule.attributes().integers(name);
  rule.require_equal(fmt::format("the numbers of {} and of their owners", name), std::ssize(values), count);
  for (const std::int64_t value : values) {
    if (value < low || value >= end) {
      invalid("{} must be at least {} and below {}, got {}", name, low, end, value);
    }
  }
}

/// Requires the ends of `count` runs that follow each other in a list of this length.
void require_ends(Rule& rule, std::string_view name, std::int64_t count, std::int64_t length) {
  require_indices(rule, name, count, 0, length + 1);
  const Integers& ends = rule.attributes().integers(name);
  if (!std::is_sorted(ends.begin(), ends.end())) {
    invalid("{} must not fall", name);
  }
}

std::int64_t count_of_reals(const Rule& rule, std::string_view name) {
  const Constant& numbers = *rule.attributes().tensor(name);
  if (numbers.dtype() != DType::float64) {
    invalid("{} must be float64, got {}", name, numbers.dtype());
  }
  return numbers.count();
}

}  // namespace

void label_encoder(Rule& rule) {
  const Constant& keys = *rule.attributes().tensor("keys_tensor");
  const Constant& values = *rule.attributes().tensor("values_tensor");
  const Constant& fallback = *rule.attributes().tensor("default_tensor");
  require_label_type("the values", values.dtype());
  if (keys.dtype() != rule.dtype(0)) {
    invalid("the types of the keys and of the input must match, got {} and {}", keys.dtype(), rule.dtype(0));
  }
  if (fallback.dtype() != values.dtype() || fallback.count() != 1) {
    invalid("the default must be one {}, got {} of {}", values.dtype(), fallback.count(), fallback.dtype());
  }
  rule.require_equal("the numbers of keys and of values", keys.count(), values.count());
  rule.set_dtype(0, values.dtype());
  rule.set_shape(0, rule.shape(0));
}

void forest(Rule& rule) {
  const Attributes& attributes = rule.attributes();
  const std::int64_t target_count = attributes.integer("target_count");
  const std::int64_t branches = count_of_reals(rule, "splits");
  const std::int64_t votes = count_of_reals(rule, "weights");
  const std::int64_t leaves = std::ssize(attributes.integers("vote_ends"));
  rule.require_at_least("the number of targets", target_count, 1);
  rule.require_at_least("the number of trees", std::ssize(attributes.integers("roots")), 1);
  require_indices(rule, "roots", std::ssize(attributes.integers("roots")), -leaves, branches);
  require_indices(rule, "true_children", branches, -leaves, branches);
  require_indices(rule, "false_children", branches, -leaves, branches);
  require_indices(rule, "features", branches, 0, largest_size);
  require_indices(rule, "modes", branches, 0, last_branch_mode + 1);
  require_indices(rule, "missing_is_true", branches, 0, 2);
  require_indices(rule, "targets", votes, 0, target_count);
  require_ends(rule, "member_ends", branches, count_of_reals(rule, "members"));
  require_ends(rule, "vote_ends", leaves, votes);

  const Shape& rows = rule.require_rank("X", 0, 2);
  if (const Integers& features = attributes.integers("features"); !features.empty()) {
    rule.require_at_least("the number of features", rows[1], *std::max_element(features.begin(), features.end()) + 1);
  }
  rule.set_shape(0, {rows[0], target_count});
}

void squared_distances(Rule& rule) {
  const Shape& samples = rule.require_rank("A", 0, 2);
  const Shape& vectors = rule.require_rank("B", 1, 2);
  rule.require_equal("the numbers of features", samples[1], vectors[1]);
  rule.set_shape(0, {samples[0], vectors[0]});
}

void pairwise_coupling(Rule& rule) {
  const Dim classes = rule.attributes().integer("class_count");
  const Shape& odds = rule.require_rank("odds", 0, 2);
  rule.require_at_least("class_count", classes, 2);
  rule.require_equal("the numbers of odds and of pairs", odds[1], floor_divide(classes * (classes - 1), 2));
  rule.set_shape(0, {odds[0], classes});
}

}  // namespace tenon::rules
