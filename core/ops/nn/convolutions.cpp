// Definitions of the convolutions.
#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

Define with_steps(Define definition) {
  return definition.optional("strides", TENON_ATTRIBUTE_INTS)
      .optional("dilations", TENON_ATTRIBUTE_INTS)
      .optional("pads", TENON_ATTRIBUTE_INTS);
}

/// Some converters write an empty word for NOTSET.
void drop_empty_auto_pad(Builder& /*builder*/, Node& node) {
  if (const Attribute* given = node.attributes.find("auto_pad"); given != nullptr && *given == Attribute("")) {
    node.attributes.erase("auto_pad");
  }
}

Define convolution(Define definition, std::string_view more_form = {}) {
  return with_window(definition, more_form)
      .optional("kernel_shape", TENON_ATTRIBUTE_INTS)
      .attribute("group", 1)
      .heavy();
}

std::vector<ValueId> decompose_causal_conv(Builder& builder, const Node& node) {
  const ValueId input = node.input(0);
  const ValueId weight = node.input(1);
  const std::int64_t channels = Rule::number(builder.shape(weight)[0]);
  const std::int64_t taps = Rule::number(builder.shape(weight)[2]);
  const std::int64_t dilation = node.attributes.integer("dilation");
  if (channels == 0) {
    throw CannotTell{};
  }
  const ValueId history = node.input(3) != no_value
                              ? builder.op("Concat", {node.input(3), input}, {{"axis", 2}})
                              : builder.op("Pad", {input, builder.integers({0, 0, (taps - 1) * dilation, 0, 0, 0})});
  // A Conv needs at least one whole window, so an input that may be empty gets a spare step, which is then cut off.
  const std::int64_t spare = proves(at_least(builder.shape(input)[2], 1)) ? 0 : 1;
  ValueId output = builder.op("Conv", {history, weight, node.input(2)},
                              {{"group", channels}, {"dilations", Integers{dilation}}, {"pads", Integers{0, spare}}});
  if (spare != 0) {
    output = slice(builder, output, 2, builder.integers({0}), size_of(builder, input, 2));
  }
  if (node.attributes.text("activation") != "none") {
    output = builder.op("Mul", {output, builder.op("Sigmoid", {output})});
  }
  return {output, slice(builder, history, 2, size_of(builder, input, 2), size_of(builder, history, 2))};
}

}  // namespace

Define with_window(Define definition, std::string_view more_form) {
  std::string form =
      "kernel_shape, strides, dilations and pads are always there. pads lists all begins and then all ends, with "
      "auto_pad resolved.";
  if (!more_form.empty()) {
    form.append(" ").append(more_form);
  }
  return with_steps(definition)
      .choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})
      .upgrade(latest_opset + 1, drop_empty_auto_pad)
      .form(form);
}

void define_convolutions(OpRegistry& registry) {
  convolution(registry.define("Conv", "input: T, weight: T, bias?: T -> output: T where T: float")).rule(rules::conv);
  convolution(registry.define("ConvTranspose", "input: T, weight: T, bias?: T -> output: T where T: float"),
              "So is output_padding. output_shape is resolved into it and into pads, and neither is negative.")
      .optional("output_padding", TENON_ATTRIBUTE_INTS)
      .optional("output_shape", TENON_ATTRIBUTE_INTS)
      .rule(rules::conv_transpose);
  convolution(registry.define("ConvInteger",
                              "input: X, weight: W, x_zero_point?: X, w_zero_point?: W -> output: int32 "
                              "where X: int8|uint8, W: int8|uint8",
                              10))
      .rule(rules::conv_integer);
  convolution(registry.define("QLinearConv",
                              "input: X, x_scale: float32, x_zero_point: X, weight: W, w_scale: float32, "
                              "w_zero_point: W, y_scale: float32, y_zero_point: Y, bias?: int32 -> output: Y "
                              "where X: int8|uint8, W: int8|uint8, Y: int8|uint8",
                              10))
      .rule(rules::qlinear_conv);
  convolution(registry.define("DeformConv",
                              "input: T, weight: T, offset: T, bias?: T, mask?: T -> output: T where T: float", 19))
      .attribute("offset_group", 1)
      .rule(rules::deform_conv);
  registry
      .define("CausalConvWithState",
              "input: T, weight: T, bias?: T, past_state?: T -> output: T, present_state?: T where T: float", 27)
      .choice("activation", {"none", "silu", "swish"})
      .attribute("dilation", 1)
      .revision("`dilation` may be over 1.",
                [](const Builder& /*types*/, const Node& node) { return node.attributes.integer("dilation") != 1; })
      .rule(rules::causal_conv_with_state)
      .decomposition(decompose_causal_conv);
  with_steps(registry.define(
                 "Col2Im", "input: T, image_shape!: int64, block_shape!: int64 -> output: T where T: number|bool", 18))
      .form(
          "strides, dilations and pads are always there. kernel_shape is the block's shape, and block_counts says how "
          "many blocks lie along each axis.")
      .rule(rules::col2im);
}

}  // namespace tenon::nn
