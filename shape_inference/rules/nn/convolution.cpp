// Shape rules of the convolutions.
#include "shape_inference/rules/nn/operands.hpp"
#include "shape_inference/rules/nn/rules.hpp"
#include "shape_inference/rules/nn/window.hpp"

namespace tenon::rules {
namespace {

/// The weight's spatial sizes, which must agree with kernel_shape if the node has one.
Shape kernel_of(Rule& rule, const Shape& weight) {
  Shape kernel = spatial_sizes(weight);
  if (rule.attributes().has("kernel_shape") && !rule.attributes().integers("kernel_shape").empty()) {
    const Shape declared = declared_kernel(rule, kernel.size());
    for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
      kernel[axis] = rule.require_equal("kernel_shape and the weight's sizes", declared[axis], kernel[axis]);
    }
  }
  return kernel;
}

/// Sets and returns the output's shape.
Shape convolve(Rule& rule, std::size_t weight_input) {
  const std::int64_t group = positive_attribute(rule, "group");
  const Shape& input = rule.require_rank_at_least("input", 0, 3);
  const Shape& weight = rule.require_rank("weight", weight_input, std::ssize(input));
  rule.require_equal("the channels of the input and of the weight", input[1], weight[1] * group);
  divide_exactly(rule, "output channels", weight[0], "group", group);
  Shape output = image_shape(input[0], weight[0], slide_window(rule, spatial_sizes(input), kernel_of(rule, weight)));
  rule.set_shape(0, output);
  return output;
}

}  // namespace

void conv(Rule& rule) { require_shape(rule, "bias", 2, {convolve(rule, 1)[1]}); }

void conv_integer(Rule& rule) {
  const Dim channels = convolve(rule, 1)[1];
  require_one_or_per_channel(rule, "x_zero_point", 2);
  require_one_or_per_channel(rule, "w_zero_point", 3, channels);
}

void qlinear_conv(Rule& rule) {
  const Dim channels = convolve(rule, 3)[1];
  require_one_or_per_channel(rule, "x_scale", 1);
  require_one_or_per_channel(rule, "x_zero_point", 2);
  require_one_or_per_channel(rule, "w_scale", 4, channels);
  require_one_or_per_channel(rule, "w_zero_point", 5, channels);
  require_one_or_per_channel(rule, "y_scale", 6);
  require_one_or_per_channel(rule, "y_zero_point", 7);
  require_shape(rule, "bias", 8, {channels});
}

void deform_conv(Rule& rule) {
  const std::int64_t offset_group = positive_attribute(rule, "offset_group");
  const Shape output = convolve(rule, 1);
  const Shape positions = spatial_sizes(output);
  const Dim taps = product(spatial_sizes(rule.shape(1))) * offset_group;
  divide_exactly(rule, "input channels", rule.shape(0)[1], "offset_group", offset_group);
  require_shape(rule, "offset", 2, image_shape(output[0], taps * std::ssize(positions), positions));
  require_shape(rule, "bias", 3, {output[1]});
  require_shape(rule, "mask", 4, image_shape(output[0], taps, positions));
}

void conv_transpose(Rule& rule) {
  const std::int64_t group = positive_attribute(rule, "group");
  const Shape& input = rule.require_rank_at_least("input", 0, 3);
  const Shape& weight = rule.require_rank("weight", 1, std::ssize(input));
  const Dim input_channels = rule.require_equal("the channels of the input and of the weight", input[1], weight[0]);
  divide_exactly(rule, "input channels", input_channels, "group", group);
  const Dim channels = weight[1] * group;
  rule.set_shape(0,
                 image_shape(input[0], channels, spread_window(rule, spatial_sizes(input), kernel_of(rule, weight))));
  require_shape(rule, "bias", 2, {channels});
}

void causal_conv_with_state(Rule& rule) {
  const Shape& input = rule.require_rank("input", 0, 3);
  rule.set_shape(0, input);
  const Dim taps = rule.require_rank("weight", 1, 3)[2];
  rule.require_at_least("the kernel size", taps, 1);
  const Shape state{input[0], input[1], (taps - 1) * positive_attribute(rule, "dilation")};
  rule.set_shape(1, state);
  require_shape(rule, "weight", 1, {input[1], 1, taps});
  require_shape(rule, "bias", 2, {input[1]});
  require_shape(rule, "past_state", 3, state);
}

void col2im(Rule& rule) {
  const Shape& columns = rule.require_rank("input", 0, 3);
  const std::int64_t spatial_rank = Rule::number(rule.require_rank("image_shape", 1, 1)[0]);
  if (spatial_rank < 1 || spatial_rank > most_carried_elements) {
    invalid("image_shape must have from 1 to {} values, got {}", most_carried_elements, spatial_rank);
  }
  const Shape image = listed_sizes(rule, "image_shape", 1, static_cast<std::size_t>(spatial_rank));
  const Shape block = listed_sizes(rule, "block_shape", 2, image.size());
  if (!rule.has_values(2)) {
    rule.set_shape(0, image_shape(columns[0], rule.unknown(columns[1]), image));
    return;
  }
  const Dim channels = divide_exactly(rule, "axis 1 of the input", columns[1], "the block size", product(block));
  rule.set_shape(0, image_shape(columns[0], channels, image));
  if (rule.has_values(1)) {
    const Shape blocks = slide_window(rule, image, block);
    rule.require_equal("the input's columns and the image's blocks", columns[2], product(blocks));
    rule.resolve("block_counts", blocks);
  }
}

}  // namespace tenon::rules
