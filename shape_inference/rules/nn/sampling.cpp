// Shape rules of the operators that sample images at given places, and that select among boxes.
#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::rules {

void grid_sample(Rule& rule) {
  const Shape& input = rule.require_rank_at_least("input", 0, 3);
  const Shape& grid = rule.require_rank("grid", 1, std::ssize(input));
  const Dim batch = rule.require_equal("the batch sizes of the input and of the grid", input[0], grid[0]);
  rule.require_equal("the grid's coordinates and the input's spatial axes", grid.back(), std::ssize(input) - 2);
  rule.set_shape(0, image_shape(batch, input[1], Shape(grid.begin() + 1, grid.end() - 1)));
}

void affine_grid(Rule& rule) {
  const Shape& theta = rule.require_rank("theta", 0, 3);
  const std::int64_t spatial_rank = Rule::number(theta[1].is_constant() ? theta[1] : product(rule.shape(1)) - 2);
  if (spatial_rank != 2 && spatial_rank != 3) {
    invalid("the grid must have 2 or 3 spatial axes, got {}", spatial_rank);
  }
  require_shape(rule, "theta", 0, {theta[0], spatial_rank, spatial_rank + 1});
  const Shape size = listed_sizes(rule, "size", 1, static_cast<std::size_t>(spatial_rank) + 2);
  if (rule.has_values(1)) {
    rule.require_equal("the batch sizes of theta and of size", theta[0], size[0]);
  }
  Shape grid = spatial_sizes(size);
  grid.insert(grid.begin(), theta[0]);
  grid.emplace_back(spatial_rank);
  rule.set_shape(0, grid);
}

void roi_align(Rule& rule) {
  const std::int64_t height = positive_attribute(rule, "output_height");
  const std::int64_t width = positive_attribute(rule, "output_width");
  const Shape& input = rule.require_rank("input", 0, 4);
  const Dim count = rule.require_rank("rois", 1, 2)[0];
  rule.set_shape(0, {count, input[1], height, width});
  require_shape(rule, "rois", 1, {count, 4});
  require_shape(rule, "batch_indices", 2, {count});
}

void max_roi_pool(Rule& rule) {
  if (rule.attributes().integers("pooled_shape").empty()) {
    invalid("pooled_shape must have 2 values, got 0");
  }
  const Integers pooled = list_attribute(rule, "pooled_shape", 2, 1);
  const Shape& input = rule.require_rank("input", 0, 4);
  const Dim count = rule.require_rank("rois", 1, 2)[0];
  rule.set_shape(0, {count, input[1], pooled[0], pooled[1]});
  require_shape(rule, "rois", 1, {count, 5});
}

void non_max_suppression(Rule& rule) {
  if (!rule.has_shape(1)) {
    rule.set_shape(0, {rule.unknown(), 3});
  }
  const Shape& scores = rule.require_rank("scores", 1, 3);
  rule.set_shape(0, {rule.unknown(product(scores)), 3});
  require_shape(rule, "boxes", 0, {scores[0], scores[2], 4});
  require_one_or_per_channel(rule, "max_output_boxes_per_class", 2);
  require_one_or_per_channel(rule, "iou_threshold", 3);
  require_one_or_per_channel(rule, "score_threshold", 4);
}

}  // namespace tenon::rules
