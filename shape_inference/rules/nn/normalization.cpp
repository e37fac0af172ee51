// Shape rules of the normalisations, the softmax family and the losses built on it.
#include <algorithm>

#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"
#include "shape_inference/rules/tensor/lists.hpp"

namespace tenon::rules {
namespace {

/// Keeps the input's shape, requires a scale and a bias per channel, and returns the channels.
Dim scale_channels(Rule& rule, const Shape& input) {
  Dim channels = input.size() > 1 ? input[1] : 1;
  rule.set_shape(0, input);
  require_shape(rule, "scale", 1, {channels});
  require_shape(rule, "bias", 2, {channels});
  return channels;
}

}  // namespace

void along_one_axis(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  resolve_axis(rule, rule.rank(0));
}

void lp_normalization(Rule& rule) {
  const std::int64_t order = rule.attributes().integer("p");
  if (order != 1 && order != 2) {
    invalid("p must be 1 or 2, got {}", order);
  }
  along_one_axis(rule);
}

void layer_normalization(Rule& rule) {
  const DType stash_type = float_type_attribute(rule, "stash_type");
  rule.set_dtype(1, stash_type);
  rule.set_dtype(2, stash_type);
  const Shape& input = rule.shape(0);
  Shape statistics = input;
  std::fill(statistics.begin() + static_cast<std::ptrdiff_t>(resolve_axis(rule, rule.rank(0))), statistics.end(), 1);
  rule.set_shape(0, input);
  rule.set_shape(1, statistics);
  rule.set_shape(2, statistics);
  rule.require_broadcast_to("scale", rule.shape(1), input);
  if (rule.has_input(2)) {
    rule.require_broadcast_to("bias", rule.shape(2), input);
  }
}

void batch_normalization(Rule& rule) {
  const Dim channels = scale_channels(rule, rule.require_rank_at_least("input", 0, 1));
  rule.set_shape(1, {channels});
  rule.set_shape(2, {channels});
  require_shape(rule, "mean", 3, {channels});
  require_shape(rule, "variance", 4, {channels});
}

void instance_normalization(Rule& rule) { scale_channels(rule, rule.require_rank_at_least("input", 0, 3)); }

void group_normalization(Rule& rule) {
  float_type_attribute(rule, "stash_type");
  const std::int64_t groups = positive_attribute(rule, "num_groups");
  const Dim channels = scale_channels(rule, rule.require_rank_at_least("input", 0, 2));
  divide_exactly(rule, "channels", channels, "num_groups", groups);
}

void mean_variance_normalization(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  Integers axes = axis_set(rule.attributes().integers("axes"), rule.rank(0));
  if (axes.empty()) {
    axes = first_axes(rule.shape(0).size());
  }
  rule.resolve("axes", axes);
}

void local_response_normalization(Rule& rule) {
  positive_attribute(rule, "size");
  rule.set_shape(0, rule.require_rank_at_least("input", 0, 2));
}

void classification_loss(Rule& rule) {
  const bool is_reduced = rule.attributes().text("reduction") != "none";
  if (is_reduced) {
    rule.set_shape(0, {});
  }
  const Shape& scores = rule.require_rank_at_least("scores", 0, 2);
  Shape samples = scores;
  samples.erase(samples.begin() + 1);
  if (!is_reduced) {
    rule.set_shape(0, samples);
  }
  rule.set_shape(1, scores);
  require_shape(rule, "labels", 1, samples);
  require_shape(rule, "weights", 2, {scores[1]});
}

}  // namespace tenon::rules
