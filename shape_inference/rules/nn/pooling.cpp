// Shape rules of the pools.
#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"
#include "shape_inference/rules/nn/window.hpp"

namespace tenon::rules {
namespace {

void check_norm_order(const Rule& rule) {
  if (rule.attributes().has("p")) {
    positive_attribute(rule, "p");
  }
}

}  // namespace

void pool(Rule& rule) {
  check_norm_order(rule);
  const Shape& input = rule.require_rank_at_least("input", 0, 3);
  const Shape counts = slide_window(rule, spatial_sizes(input), declared_kernel(rule, input.size() - 2));
  rule.set_shape(0, image_shape(input[0], input[1], counts));
  rule.set_shape(1, image_shape(input[0], input[1], counts));
}

void global_pool(Rule& rule) {
  check_norm_order(rule);
  const Shape& input = rule.require_rank_at_least("input", 0, 2);
  rule.set_shape(0, image_shape(input[0], input[1], Shape(input.size() - 2, 1)));
}

void max_unpool(Rule& rule) {
  const Shape& input = rule.require_rank_at_least("input", 0, 3);
  Window window(rule, declared_kernel(rule, input.size() - 2));
  const bool is_requested = rule.has_input(2);
  Shape output = is_requested ? listed_sizes(rule, "output_shape", 2, input.size()) : input;
  if (is_requested && rule.has_values(2)) {
    rule.require_equal("the batch sizes of the input and of output_shape", input[0], output[0]);
    rule.require_equal("the channels of the input and of output_shape", input[1], output[1]);
  }
  output[0] = input[0];
  output[1] = input[1];
  for (std::size_t axis = 0; !is_requested && axis < window.kernel.size(); ++axis) {
    const Dim covered = (input[axis + 2] - 1) * window.strides[axis] + window.kernel[axis];
    output[axis + 2] = covered - window.pad_before(axis) - window.pad_after(axis);
    rule.require_at_least("an output size", output[axis + 2], 0);
  }
  rule.set_shape(0, output);
  rule.resolve("indexed_shape", output);
  require_shape(rule, "indices", 1, input);
}

}  // namespace tenon::rules
