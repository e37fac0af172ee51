// Definitions and decompositions of the normalisations.
#include <algorithm>

#include "core/ops/math/old_forms.hpp"
#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

constexpr float mean_variance_epsilon = 1e-9F;

/// The mean and the variance over some axes, which are kept with size 1.
struct Moments {
  Moments(Builder& builder, ValueId value, ValueId axes)
      : mean(builder.op("ReduceMean", {value, axes})),
        centered(builder.op("Sub", {value, mean})),
        variance(builder.op("ReduceMean", {builder.op("Mul", {centered, centered}), axes})) {}

  ValueId mean;
  ValueId centered;
  ValueId variance;
};

ValueId inverse_deviation(Builder& builder, const Node& node, ValueId variance) {
  const ValueId epsilon = builder.scalar(node.attributes.number("epsilon"), builder.dtype(variance));
  return builder.op("Reciprocal", {builder.op("Sqrt", {builder.op("Add", {variance, epsilon})})});
}

ValueId standardize(Builder& builder, const Node& node, ValueId value, const Integers& axes) {
  const Moments moments(builder, value, builder.integers(axes));
  return builder.op("Mul", {moments.centered, inverse_deviation(builder, node, moments.variance)});
}

/// Applies the node's scale and bias, with `trailing_axes` axes of size 1 after theirs, and gives the output's type.
ValueId scale_and_shift(Builder& builder, const Node& node, ValueId value, std::int64_t trailing_axes, DType result) {
  const auto parameter = [&](std::size_t input) {
    return unsqueeze(builder, builder.cast(node.input(input), builder.dtype(value)),
                     axes_between(1, 1 + trailing_axes));
  };
  value = builder.op("Mul", {value, parameter(1)});
  if (node.input(2) != no_value) {
    value = builder.op("Add", {value, parameter(2)});
  }
  return builder.cast(value, result);
}

ValueId scale_channels(Builder& builder, const Node& node, ValueId value) {
  return scale_and_shift(builder, node, value, builder.rank(value) - 2, builder.dtype(node.input(0)));
}

ValueId trailing_axes(Builder& builder, const Node& node) {
  const std::int64_t rank = builder.rank(node.input(0));
  return builder.integers(axes_between(Rule::axis(node.attributes.integer("axis"), rank), rank));
}

std::vector<ValueId> decompose_layer_normalization(Builder& builder, const Node& node) {
  const Moments moments(builder, widen(builder, node.input(0)), trailing_axes(builder, node));
  const ValueId inverse = inverse_deviation(builder, node, moments.variance);
  const ValueId normalized = builder.op("Mul", {moments.centered, inverse});
  std::vector<ValueId> outputs{scale_and_shift(builder, node, normalized, 0, builder.dtype(node.input(0))),
                               moments.mean, inverse};
  outputs.resize(node.outputs.size());
  for (std::size_t index = 1; index < outputs.size(); ++index) {
    outputs[index] = builder.cast(outputs[index], static_cast<DType>(node.attributes.integer("stash_type")));
  }
  return outputs;
}

std::vector<ValueId> decompose_rms_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  const ValueId mean_square =
      builder.op("ReduceMean", {builder.op("Mul", {input, input}), trailing_axes(builder, node)});
  const ValueId normalized = builder.op("Mul", {input, inverse_deviation(builder, node, mean_square)});
  return {scale_and_shift(builder, node, normalized, 0, builder.dtype(node.input(1)))};
}

std::vector<ValueId> decompose_instance_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  return {scale_channels(builder, node, standardize(builder, node, input, axes_between(2, builder.rank(input))))};
}

ValueId channels_per_group(Builder& builder, const Node& node) {
  const std::int64_t groups = node.attributes.integer("num_groups");
  if (groups < 1) {
    invalid("num_groups must be at least 1, got {}", groups);
  }
  return builder.op("Div", {size_of(builder, node.input(0), 1), builder.integers({groups})});
}

std::vector<ValueId> decompose_group_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  const ValueId grouped =
      reshape_to(builder, input,
                 {size_of(builder, input, 0), builder.integers({node.attributes.integer("num_groups")}),
                  channels_per_group(builder, node), builder.op("Shape", {input}, {{"start", 2}})});
  const ValueId normalized = standardize(builder, node, grouped, axes_between(2, builder.rank(grouped)));
  return {scale_channels(builder, node, reshape_to(builder, normalized, {builder.op("Shape", {input})}))};
}

/// Before opset 21 there was one scale and one bias per group.
void repeat_group_parameters(Builder& builder, Node& node) {
  if (node.inputs.size() != 3 || std::ranges::count(node.inputs, no_value) > 0) {
    return;
  }
  const ValueId repeats = channels_per_group(builder, node);
  for (const std::size_t input : {1, 2}) {
    const ValueId repeated = builder.op("Expand", {unsqueeze(builder, node.inputs[input], {1}), repeats});
    node.inputs[input] = reshape_to(builder, repeated, {builder.integers({-1})});
  }
}

std::vector<ValueId> decompose_training(Builder& builder, const Node& node, ValueId input) {
  Integers axes = axes_between(0, builder.rank(input));
  std::erase(axes, 1);
  const Moments moments(builder, input, builder.integers(axes));
  const ValueId normalized = builder.op("Mul", {moments.centered, inverse_deviation(builder, node, moments.variance)});
  const DType dtype = builder.dtype(input);
  const double momentum = node.attributes.number("momentum");
  const auto blend = [&](ValueId running, ValueId current) {
    const ValueId kept = builder.op("Mul", {builder.cast(running, dtype), builder.scalar(momentum, dtype)});
    const ValueId flat = reshape_to(builder, current, {builder.op("Shape", {running})});
    const ValueId added = builder.op("Mul", {flat, builder.scalar(1 - momentum, dtype)});
    return builder.cast(builder.op("Add", {kept, added}), builder.dtype(running));
  };
  std::vector<ValueId> outputs{scale_channels(builder, node, normalized), blend(node.input(3), moments.mean),
                               blend(node.input(4), moments.variance)};
  outputs.resize(node.outputs.size());
  return outputs;
}

std::vector<ValueId> decompose_batch_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  if (node.attributes.flag("training_mode")) {
    return decompose_training(builder, node, input);
  }
  const Integers spatial = axes_between(1, builder.rank(input) - 1);
  const auto parameter = [&](std::size_t index) { return builder.cast(node.input(index), builder.dtype(input)); };
  const ValueId factor = builder.op("Mul", {parameter(1), inverse_deviation(builder, node, parameter(4))});
  const ValueId centered = builder.op("Sub", {input, unsqueeze(builder, parameter(3), spatial)});
  const ValueId scaled = builder.op("Mul", {centered, unsqueeze(builder, factor, spatial)});
  const ValueId shifted = builder.op("Add", {scaled, unsqueeze(builder, parameter(2), spatial)});
  // Outside training the running statistics pass through.
  std::vector<ValueId> outputs{builder.cast(shifted, builder.dtype(node.input(0))), node.input(3), node.input(4)};
  outputs.resize(node.outputs.size());
  return outputs;
}

/// Before opset 14, a node trains if it has more than one output. Without `spatial`, each element of a sample is
/// a channel of its own.
std::vector<ValueId> lower_old_batch_normalization(Builder& builder, const Node& node) {
  const bool is_spatial = node.attributes.flag("spatial");
  std::vector<ValueId> inputs = node.inputs;
  if (!is_spatial) {
    inputs[0] = builder.op("Flatten", {inputs[0]});
    for (ValueId& parameter : std::span(inputs).subspan(1)) {
      parameter = reshape_to(builder, parameter, {builder.integers({-1})});
    }
  }
  const bool has_statistics =
      std::any_of(node.outputs.begin() + 1, node.outputs.end(), [](ValueId output) { return output != no_value; });
  const auto normalize = [&](float momentum) {
    return builder.ops("BatchNormalization", inputs, has_statistics ? 3 : 1,
                       {{"epsilon", node.attributes.number("epsilon")},
                        {"momentum", momentum},
                        {"training_mode", has_statistics && !node.attributes.flag("is_test") ? 1 : 0}});
  };
  std::vector<ValueId> outputs = normalize(node.attributes.number("momentum"));
  if (has_statistics && node.outputs.size() > 3) {
    const std::vector<ValueId> of_this_batch = normalize(0);
    outputs.insert(outputs.end(), of_this_batch.begin() + 1, of_this_batch.end());
  }
  for (std::size_t index = 0; !is_spatial && index < outputs.size(); ++index) {
    outputs[index] = reshape_to(builder, outputs[index], {builder.op("Shape", {node.input(index == 0 ? 0 : 3)})});
  }
  outputs.resize(node.outputs.size(), no_value);
  return outputs;
}

std::vector<ValueId> decompose_lp_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  const ValueId norm = builder.op(node.attributes.integer("p") == 1 ? "ReduceL1" : "ReduceL2",
                                  {input, builder.integers({node.attributes.integer("axis")})});
  const ValueId is_zero = builder.op("Equal", {norm, builder.scalar(0, builder.dtype(input))});
  const ValueId divisor = builder.op("Where", {is_zero, builder.scalar(1, builder.dtype(input)), norm});
  return {builder.cast(builder.op("Div", {input, divisor}), builder.dtype(node.input(0)))};
}

std::vector<ValueId> decompose_mean_variance_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  const Moments moments(builder, input, builder.integers(node.attributes.integers("axes")));
  const ValueId deviation =
      builder.op("Add", {builder.op("Sqrt", {moments.variance}),
                         builder.scalar(node.attributes.number("epsilon"), builder.dtype(input))});
  return {builder.cast(builder.op("Div", {moments.centered, deviation}), builder.dtype(node.input(0)))};
}

/// The mean square over neighbouring channels is an average pool along the channel axis.
std::vector<ValueId> decompose_local_response_normalization(Builder& builder, const Node& node) {
  const ValueId input = widen(builder, node.input(0));
  const std::int64_t size = node.attributes.integer("size");
  Integers kernel(static_cast<std::size_t>(builder.rank(input) - 1), 1);
  Integers pads(2 * kernel.size(), 0);
  kernel[0] = size;
  pads[0] = (size - 1) / 2;
  pads[kernel.size()] = size / 2;
  const ValueId squares = unsqueeze(builder, builder.op("Mul", {input, input}), {1});
  const ValueId pooled =
      builder.op("AveragePool", {squares}, {{"kernel_shape", kernel}, {"pads", pads}, {"count_include_pad", 1}});
  const ValueId mean_square = builder.op("Squeeze", {pooled, builder.integers({1})});
  const auto setting = [&](const char* name) {
    return builder.scalar(node.attributes.number(name), builder.dtype(input));
  };
  const ValueId base = builder.op("Add", {builder.op("Mul", {mean_square, setting("alpha")}), setting("bias")});
  const ValueId divisor = builder.op("Pow", {base, setting("beta")});
  return {builder.cast(builder.op("Div", {input, divisor}), builder.dtype(node.input(0)))};
}

Define with_epsilon(Define definition) { return definition.attribute("epsilon", 1e-5F); }

Define over_trailing_axes(Define definition) {
  return with_epsilon(definition)
      .attribute("axis", -1)
      .attribute("stash_type", 1)
      .form("axis is not negative. The scale, and any bias, broadcast to the input.")
      .rule(rules::layer_normalization);
}

void define_batch_normalization(OpRegistry& registry) {
  with_epsilon(registry.define("BatchNormalization",
                               "input: T, scale: T, bias: T, mean: T, variance: T -> output: T, running_mean?: T, "
                               "running_variance?: T, saved_mean?: T, saved_variance?: T where T: float"))
      .attribute("momentum", 0.9F)
      .attribute("spatial", 1)
      .attribute("is_test", 0)
      .upgrade(6, math::drop_consumed_inputs)
      .lowered(lower_old_batch_normalization);
  with_epsilon(registry.define("BatchNormalization",
                               "input: T, scale: P, bias: P, mean: S, variance: S -> output: T, running_mean?: S, "
                               "running_variance?: S where T: float, P: float, S: float",
                               14))
      .attribute("momentum", 0.9F)
      .attribute("training_mode", 0)
      .form("An input of rank 1 has one channel. Outside training, the running statistics equal the given ones.")
      .rule(rules::batch_normalization)
      .decomposition(decompose_batch_normalization);
}

}  // namespace

void define_normalizations(OpRegistry& registry) {
  constexpr std::string_view plain = "input: T -> output: T where T: float";
  constexpr std::string_view scaled = "input: T, scale: T, bias: T -> output: T where T: float";

  // It became standard in opset 17, but optimised files of every older opset hold it under the same name.
  over_trailing_axes(registry.define("LayerNormalization",
                                     "input: T, scale: T, bias?: T -> output: T, mean?: U, inverse_deviation?: U "
                                     "where T: float, U: float"))
      .decomposition(decompose_layer_normalization);
  over_trailing_axes(
      registry.define("RMSNormalization", "input: T, scale: V -> output: V where T: float, V: float", 23))
      .decomposition(decompose_rms_normalization);
  define_batch_normalization(registry);
  with_epsilon(registry.define("InstanceNormalization", scaled))
      .upgrade(6, math::drop_consumed_inputs)
      .rule(rules::instance_normalization)
      .decomposition(decompose_instance_normalization);
  with_epsilon(registry.define("GroupNormalization", scaled, 18))
      .required("num_groups", TENON_ATTRIBUTE_INT)
      .attribute("stash_type", 1)
      .upgrade(21, repeat_group_parameters)
      .form("The scale and the bias have one element per channel.")
      .rule(rules::group_normalization)
      .decomposition(decompose_group_normalization);
  registry.define("LpNormalization", plain)
      .attribute("axis", -1)
      .attribute("p", 2)
      .form("axis is not negative. A lane of zeros stays zeros.")
      .rule(rules::lp_normalization)
      .decomposition(decompose_lp_normalization);
  registry.define("MeanVarianceNormalization", plain, 9)
      .attribute("axes", Integers{0, 2, 3})
      .attribute("epsilon", mean_variance_epsilon)
      .form("axes lists every reduced axis, and none is negative.")
      .revision("`epsilon` may differ from its default.",
                [](const Builder& /*types*/, const Node& node) {
                  return node.attributes.number("epsilon") != mean_variance_epsilon;
                })
      .rule(rules::mean_variance_normalization)
      .decomposition(decompose_mean_variance_normalization);
  registry.define("LRN", plain)
      .required("size", TENON_ATTRIBUTE_INT)
      .attribute("alpha", 1e-4F)
      .attribute("beta", 0.75F)
      .attribute("bias", 1.0F)
      .rule(rules::local_response_normalization)
      .decomposition(decompose_local_response_normalization);
}

}  // namespace tenon::nn
