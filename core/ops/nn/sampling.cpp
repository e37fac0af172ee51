// Definitions of the operators that resize images, sample them at given places, and select among boxes.
#include <algorithm>

#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

void rename_modes(Builder& /*builder*/, Node& node) {
  if (node.attributes.has("mode")) {
    const std::string mode = node.attributes.text("mode");
    node.attributes.set("mode", mode == "bilinear" || mode == "bicubic" ? mode.substr(2) : mode);
  }
}

/// Upsample took a scale for each of two axes at first.
void list_scales(Builder& /*builder*/, Node& node) {
  node.attributes.set("scales", std::vector<float>{1, 1, node.attributes.number("height_scale"),
                                                   node.attributes.number("width_scale")});
  node.attributes.erase("height_scale");
  node.attributes.erase("width_scale");
}

/// Upsample, and the Resize of opset 10. Their nearest pixel is the one before on an axis that grows, and the one
/// after on an axis that shrinks.
std::vector<ValueId> lower_to_resize(Builder& builder, const Node& node) {
  const std::string& mode = node.attributes.text("mode");
  const auto resize = [&](ValueId input, ValueId scales, const char* rounding) {
    return builder.op("Resize", {input, no_value, scales},
                      {{"mode", mode}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", rounding}});
  };
  const ValueId scales = node.input(1);
  const ConstantPtr known = builder.type(scales).constant;
  const bool never_shrinks = known && std::ranges::all_of(known->doubles(), [](double scale) { return scale >= 1; });
  if (mode != "nearest" || node.op == "Upsample" || never_shrinks) {
    return {resize(node.input(0), scales, "floor")};
  }
  if (known) {
    std::vector<double> shrinking = known->doubles();
    std::vector<double> growing = shrinking;
    for (std::size_t axis = 0; axis < growing.size(); ++axis) {
      (growing[axis] < 1 ? growing : shrinking)[axis] = 1;
    }
    const auto constant = [&](const std::vector<double>& values) {
      return builder.constant(Constant::from_doubles(DType::float32, known->shape(), values));
    };
    return {resize(resize(node.input(0), constant(shrinking), "ceil"), constant(growing), "floor")};
  }
  const ValueId one = builder.scalar(1, DType::float32);
  const ValueId shrunk = resize(node.input(0), builder.op("Min", {scales, one}), "ceil");
  return {resize(shrunk, builder.op("Max", {scales, one}), "floor")};
}

/// ONNX once aligned corners to the scaled size before it is rounded down, and now aligns them to the output's size.
bool may_align_to_rounded_size(const Builder& types, const Node& node) {
  const std::string& mode = node.attributes.text("coordinate_transformation_mode");
  if (mode != "align_corners" && mode != "tf_crop_and_resize") {
    return false;
  }
  if (node.input(2) == no_value || types.type(node.input(2)).shape == Shape{0}) {
    return node.attributes.text("keep_aspect_ratio_policy") != "stretch";
  }
  const auto fact = [&](std::string_view name) { return std::ranges::find(node.facts, name, &Fact::name); };
  if (fact("scale_numerators") == node.facts.end()) {
    return true;
  }
  const Shape input = types.shape(node.input(0));
  const Shape output = types.shape(node.output());
  for (std::size_t entry = 0; const Dim& axis : fact("axes")->values) {
    if (input[axis.constant()] * fact("scale_numerators")->values[entry] !=
        output[axis.constant()] * fact("scale_denominators")->values[entry]) {
      return true;
    }
    ++entry;
  }
  return false;
}

Define define_old_resize(OpRegistry& registry, const std::string& name, std::int64_t since_version) {
  return registry.define(name, "input: T, scales!: float32 -> output: T where T: number|bool", since_version)
      .choice("mode", {"nearest", "linear"})
      .lowered(lower_to_resize);
}

void define_resize(OpRegistry& registry) {
  define_old_resize(registry, "Upsample", 1)
      .upgrade(7, list_scales)
      .was_attribute(9, "scales", 1)
      .upgrade(9, rename_modes);
  define_old_resize(registry, "Resize", 10);
  registry
      .define("Resize", "input: T, roi?: float, scales?!: float32, sizes?!: int64 -> output: T where T: number|bool",
              11)
      .choice("mode", {"nearest", "linear", "cubic"})
      .choice("coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
               "tf_half_pixel_for_nn", "tf_crop_and_resize"})
      .choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})
      .choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})
      .optional("axes", TENON_ATTRIBUTE_INTS)
      .attribute("antialias", 0)
      .attribute("cubic_coeff_a", -0.75F)
      .attribute("exclude_outside", 0)
      .attribute("extrapolation_value", 0.0F)
      .form(
          "axes is always there, and none is negative. For each of them, scale_numerators and scale_denominators give "
          "the scale as an exact fraction, so a kernel reads neither scales nor sizes.")
      .revision(
          "Under align_corners and tf_crop_and_resize, coordinates follow from the output's size, even where size "
          "times scale is not whole.",
          may_align_to_rounded_size)
      .rule(rules::resize);
}

}  // namespace

void define_sampling(OpRegistry& registry) {
  define_resize(registry);
  registry.define("GridSample", "input: T, grid: float -> output: T where T: number|bool", 16)
      .choice("mode", {"linear", "nearest", "cubic"})
      .choice("padding_mode", {"zeros", "border", "reflection"})
      .attribute("align_corners", 0)
      .upgrade(20, rename_modes)
      .rule(rules::grid_sample);
  registry.define("AffineGrid", "theta: T, size!: int64 -> grid: T where T: float", 20)
      .attribute("align_corners", 0)
      .rule(rules::affine_grid);
  registry.define("RoiAlign", "input: T, rois: T, batch_indices: int64 -> output: T where T: float", 10)
      .choice("mode", {"avg", "max"})
      .choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"})
      .attribute("output_height", 1)
      .attribute("output_width", 1)
      .attribute("sampling_ratio", 0)
      .attribute("spatial_scale", 1.0F)
      .upgrade(16, [](Builder& /*builder*/,
                      Node& node) { node.attributes.set("coordinate_transformation_mode", "output_half_pixel"); })
      .rule(rules::roi_align);
  registry.define("MaxRoiPool", "input: T, rois: T -> output: T where T: float")
      .required("pooled_shape", TENON_ATTRIBUTE_INTS)
      .attribute("spatial_scale", 1.0F)
      .rule(rules::max_roi_pool);
  registry
      .define("NonMaxSuppression",
              "boxes: float32, scores: float32, max_output_boxes_per_class?: int64, iou_threshold?: float32, "
              "score_threshold?: float32 -> selected: int64",
              10)
      .attribute("center_point_box", 0)
      .data_dependent()
      .rule(rules::non_max_suppression);
}

}  // namespace tenon::nn
