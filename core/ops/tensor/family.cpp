// The operators that move elements and compute nothing.
#include <algorithm>
#include <utility>

#include "core/ops/math/old_forms.hpp"
#include "core/ops/registry.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon {
namespace {

constexpr const char* resolved_axis = "`axis` is not negative.";

void default_concat_axis(Builder& /*builder*/, Node& node) {
  if (!node.attributes.has("axis")) {
    node.attributes.set("axis", 1);
  }
}

/// The first Split could take its sizes in the element type of its data.
void cast_split_sizes(Builder& builder, Node& node) {
  if (node.input(1) != no_value) {
    node.inputs[1] = builder.cast(node.inputs[1], DType::int64);
  }
}

/// The first Tile took one count and one axis.
void spell_out_repeats(Builder& builder, Node& node) {
  const auto number = [&](std::size_t input) {
    const ConstantPtr constant = node.input(input) == no_value ? nullptr : builder.type(node.inputs[input]).constant;
    if (!constant || constant->count() != 1 || node.input(0) == no_value || !builder.type(node.inputs[0]).shape) {
      unsupported("before opset 6, tiles and axis must be constant scalars, and the input must have a known rank");
    }
    return constant->integers()[0];
  };
  const std::int64_t count = number(1);
  Integers repeats(builder.shape(node.inputs[0]).size(), 1);
  repeats[Rule::axis(number(2), std::ssize(repeats))] = count;
  node.inputs = {node.inputs[0], builder.integers(repeats)};
}

bool has_int32_indices(const Builder& types, const Node& node) { return types.dtype(node.input(1)) == DType::int32; }

bool scatters_means(const Builder& /*types*/, const Node& node) { return node.attributes.text("reduction") == "mean"; }

void define_views(OpRegistry& registry) {
  registry.define("Shape", "data: any|float6 -> shape: int64")
      .attribute("start", 0)
      .optional("end", TENON_ATTRIBUTE_INT)
      .execution(Execution::contents)
      .rule(rules::shape_of);
  registry.define("Size", "data: any|float6 -> size: int64").execution(Execution::contents).rule(rules::size_of);
  registry.define("Identity", "input: value<T> -> output: value<T> where T: any|float6")
      .execution(Execution::view)
      .rule(rules::identity);
  registry.define("Reshape", "data: T, shape!: int64 -> reshaped: T where T: any|float6")
      .attribute("allowzero", 0)
      .was_attribute(5, "shape", 1)
      .upgrade(5, math::drop_consumed_inputs)
      .execution(Execution::view)
      .rule(rules::reshape);
  registry.define("Flatten", "input: T -> output: T where T: any|float6")
      .attribute("axis", 1)
      .execution(Execution::view)
      .rule(rules::flatten);
  registry.define("Squeeze", "data: T, axes?!: int64 -> squeezed: T where T: any|float6")
      .was_attribute(13, "axes", 1)
      .execution(Execution::view)
      .rule(rules::squeeze);
  registry.define("Unsqueeze", "data: T, axes!: int64 -> expanded: T where T: any|float6")
      .was_attribute(13, "axes", 1)
      .execution(Execution::view)
      .rule(rules::unsqueeze);
  registry.define("BitCast", "input: T -> output: U where T: any, U: any", 26)
      .required("to", TENON_ATTRIBUTE_INT)
      .form("The two types have the same width, and neither is string.")
      .rule(rules::bit_cast);
}

void define_windows(OpRegistry& registry) {
  registry.define("Concat", "inputs...: T -> result: T where T: any")
      .required("axis", TENON_ATTRIBUTE_INT)
      .upgrade(4, default_concat_axis)
      .form(resolved_axis)
      .revision("With `has_placeholders`, an input that is empty along `axis` may have size 0 on other axes too.",
                [](const Builder& /*types*/, const Node& node) {
                  return std::ranges::count(node.facts, "has_placeholders", &Fact::name) > 0;
                })
      .rule(rules::concat);
  registry.define("Split", "input: T, split?!: int64 -> outputs...: T where T: any")
      .attribute("axis", 0)
      .optional("num_outputs", TENON_ATTRIBUTE_INT)
      .upgrade(2, cast_split_sizes)
      .was_attribute(13, "split", 1)
      .form("`axis` is not negative. The outputs' shapes give the sizes of the parts.")
      .rule(rules::split);
  registry
      .define("Slice", "data: T, starts!: I, ends!: I, axes?!: I, steps?!: I -> output: T where T: any, I: int32|int64")
      .was_attribute(10, "starts", 1)
      .was_attribute(10, "ends", 2)
      .was_attribute(10, "axes", 3)
      .form(
          "`starts` and `steps` have one value per axis of the data, and the starts are clamped to it. Along each "
          "axis, output `i` is input `start + i*step`. A kernel reads no input but the data.")
      .rule(rules::slice);
  registry.define("Pad", "data: T, pads!: int64, constant_value?: T, axes?!: int32|int64 -> output: T where T: any")
      .choice("mode", {"constant", "reflect", "edge", "wrap"})
      .was_attribute(2, "paddings", 1)
      .was_attribute(11, "pads", 1)
      .was_attribute(11, "value", 2)
      .form(
          "`pads` has the begins of all axes, then their ends. A negative pad crops, before anything is added. A "
          "kernel reads no input but the data and the constant value.")
      .rule(rules::pad);
  registry.define("CenterCropPad", "data: T, shape!: int32|int64 -> output: T where T: any", 18)
      .optional("axes", TENON_ATTRIBUTE_INTS)
      .form("`pads` is as for Pad, with zeros as the constant.")
      .rule(rules::center_crop_pad);
}

void define_rearrangements(OpRegistry& registry) {
  registry.define("Transpose", "data: T -> transposed: T where T: any")
      .optional("perm", TENON_ATTRIBUTE_INTS)
      .form("`perm` is always there, with no negative axis.")
      .rule(rules::transpose);
  registry.define("Expand", "input: T, shape!: int64 -> output: T where T: any", 8)
      .form("The input broadcasts to the output's shape.")
      .rule(rules::expand);
  registry.define("Tile", "input: T, repeats!: int64 -> output: T where T: any")
      .upgrade(6, spell_out_repeats)
      .form("The output's shape gives the repeats.")
      .rule(rules::tile);
  registry.define("DepthToSpace", "input: T -> output: T where T: any")
      .required("blocksize", TENON_ATTRIBUTE_INT)
      .choice("mode", {"DCR", "CRD"})
      .rule(rules::depth_to_space);
  registry.define("SpaceToDepth", "input: T -> output: T where T: any")
      .required("blocksize", TENON_ATTRIBUTE_INT)
      .choice("mode", {"DCR", "CRD"})
      .revision("`mode` may be CRD.",
                [](const Builder& /*types*/, const Node& node) { return node.attributes.text("mode") == "CRD"; })
      .rule(rules::space_to_depth);
  registry.define("ReverseSequence", "input: T, sequence_lens: int64 -> output: T where T: any", 10)
      .attribute("batch_axis", 1)
      .attribute("time_axis", 0)
      .form("The kernel checks the lengths.")
      .rule(rules::reverse_sequence);
  registry.define("Trilu", "input: T, k?: int64 -> output: T where T: any", 14)
      .attribute("upper", 1)
      .rule(rules::trilu);
}

void define_indexing(OpRegistry& registry) {
  const std::string checked = "An index may be negative, and the kernel checks its range.";
  const std::string along_axis = std::string(resolved_axis) + " " + checked;
  const std::vector<std::string> reductions{"none", "add", "mul", "max", "min", "mean"};
  constexpr std::string_view gathers = "data: T, indices: int32|int64 -> output: T where T: any";
  constexpr std::string_view scatters = "data: T, indices: int32|int64, updates: T -> output: T where T: any";

  registry.define("Gather", gathers).attribute("axis", 0).form(along_axis).rule(rules::gather);
  registry.define("GatherElements", gathers, 11).attribute("axis", 0).form(along_axis).rule(rules::gather_elements);
  registry.define("GatherND", gathers, 11)
      .attribute("batch_dims", 0)
      .form(checked)
      .revision("int32 indices.", has_int32_indices)
      .rule(rules::gather_nd);
  registry.define("Scatter", scatters, 9).attribute("axis", 0).lowered([](Builder& builder, const Node& node) {
    return builder.ops("ScatterElements", node.inputs, 1, node.attributes);
  });
  registry.define("ScatterElements", scatters, 11)
      .attribute("axis", 0)
      .choice("reduction", reductions)
      .form(along_axis)
      .revision("The reduction `mean`.", scatters_means)
      .rule(rules::scatter_elements);
  registry.define("ScatterND", scatters, 11)
      .choice("reduction", reductions)
      .form(checked)
      .revision("int32 indices, and the reduction `mean`.",
                [](const Builder& types, const Node& node) {
                  return has_int32_indices(types, node) || scatters_means(types, node);
                })
      .rule(rules::scatter_nd);
  registry
      .define("TensorScatter", "past_cache: T, update: T, write_indices?: int64 -> present_cache: T where T: any", 24)
      .attribute("axis", -2)
      .choice("mode", {"linear", "circular"})
      .form("`axis` is positive. The kernel checks the write indices.")
      .rule(rules::tensor_scatter);
}

void define_generators(OpRegistry& registry) {
  constexpr float zero = 0;
  registry.define("ConstantOfShape", "shape!: int64 -> output: T where T: any", 9)
      .attribute("value", Constant::copy_of(DType::float32, {1}, &zero))
      .form("`value` holds one element, of the output's type.")
      .rule(rules::constant_of_shape);
  registry.define("Range", "start!: T, limit!: T, delta!: T -> output: T where T: float|int16|int32|int64", 11)
      .attribute("stash_type", 1)
      .form("Element `i` is `start + i*delta`, and the output's shape gives the count.")
      .rule(rules::range);
  registry.define("OneHot", "indices: number, depth!: number, values: T -> output: T where T: any", 9)
      .attribute("axis", -1)
      .form("`axis` is not negative, and the output's shape gives the depth.")
      .rule(rules::one_hot);
  registry.define("EyeLike", "input: T -> output: U where T: number|bool, U: number|bool", 9)
      .optional("dtype", TENON_ATTRIBUTE_INT)
      .attribute("k", 0)
      .rule(rules::eye_like);
}

void define_selections(OpRegistry& registry) {
  registry.define("Compress", "input: T, condition: bool -> output: T where T: any", 9)
      .optional("axis", TENON_ATTRIBUTE_INT)
      .data_dependent()
      .form("`axis`, if it is there, is not negative. The kernel sizes the output.")
      .rule(rules::compress);
  registry.define("NonZero", "input: number|bool|string -> indices: int64", 9)
      .data_dependent()
      .form("The kernel sizes the output.")
      .rule(rules::non_zero);
  registry
      .define("Unique",
              "input: T -> values: T, indices?: int64, inverse_indices?: int64, counts?: int64 "
              "where T: number|bool|string",
              11)
      .optional("axis", TENON_ATTRIBUTE_INT)
      .attribute("sorted", 1)
      .data_dependent()
      .form("`axis`, if it is there, is not negative. The kernel sizes every output but the inverse indices.")
      .rule(rules::unique);
  registry.define("TopK", "input: T, k!: int64 -> values: T, indices: int64 where T: number")
      .attribute("axis", -1)
      .attribute("largest", 1)
      .attribute("sorted", 1)
      .was_attribute(10, "k", 1)
      .form("`axis` is not negative, and the outputs' shape gives `k`. Of equal values the first wins.")
      .rule(rules::top_k);
}

}  // namespace

void define_tensor_operators(OpRegistry& registry) {
  define_views(registry);
  define_windows(registry);
  define_rearrangements(registry);
  define_indexing(registry);
  define_generators(registry);
  define_selections(registry);
}

}  // namespace tenon
