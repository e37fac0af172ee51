// Fourier transforms, windows and filter banks.
#include "shape_inference/rules/math/signal.hpp"

#include "core/ops/math/families.hpp"

namespace tenon::math {
namespace {

/// Before opset 20 the axis was an attribute, with another default.
void make_axis_an_input(Builder& builder, Node& node) {
  const Integers axis{node.attributes.has("axis") ? node.attributes.integer("axis") : 1};
  node.attributes.erase("axis");
  if (node.inputs.size() > 2) {
    invalid("before opset 20 there are at most 2 inputs, got {}", node.inputs.size());
  }
  node.inputs.resize(2, no_value);
  node.inputs.push_back(builder.constant(Constant::from_integers(DType::int64, {}, axis)));
}

Define define_cosine_window(OpRegistry& registry, const char* name, std::int64_t since_version) {
  return registry.define(name, "size!: int32|int64 -> output: number", since_version)
      .attribute("output_datatype", TENON_FLOAT32)
      .attribute("periodic", 1);
}

}  // namespace

void define_signal(OpRegistry& registry) {
  registry.define("DFT", "input: T, dft_length?!: int32|int64, axis?!: int64 -> output: T where T: float", 17)
      .attribute("inverse", 0)
      .attribute("onesided", 0)
      .upgrade(20, make_axis_an_input)
      .rule(rules::dft)
      .form("`axis` is not negative, and `length` is the number of points in the transform.");
  registry
      .define("STFT",
              "signal: T, frame_step!: I, window?: T, frame_length?!: I -> output: T where T: float, I: int32|int64",
              17)
      .attribute("onesided", 1)
      .rule(rules::stft)
      .form("Frames have `length` samples, and start `step` apart. A signal of rank 2 is real.");
  define_cosine_window(registry, "BlackmanWindow", 17).rule(rules::cosine_window);
  define_cosine_window(registry, "HannWindow", 17).rule(rules::cosine_window);
  define_cosine_window(registry, "HammingWindow", 17)
      .optional("alpha", TENON_ATTRIBUTE_FLOAT)
      .optional("beta", TENON_ATTRIBUTE_FLOAT)
      .rule(rules::cosine_window)
      .revision("`alpha` and `beta`, where they are given, replace the coefficients 25/46 and 21/46.",
                [](const Builder& /*types*/, const Node& node) {
                  return node.attributes.has("alpha") || node.attributes.has("beta");
                });
  define_cosine_window(registry, "HammingWindow", 29)
      .attribute("alpha", 0.54F)
      .attribute("beta", 0.46F)
      .lowered(
          [](Builder& builder, const Node& node) { return builder.ops(node.op, node.inputs, 1, node.attributes); });
  registry
      .define("MelWeightMatrix",
              "num_mel_bins!: I, dft_length!: I, sample_rate: I, lower_edge_hertz: F, upper_edge_hertz: F "
              "-> output: number where I: int32|int64, F: float",
              17)
      .attribute("output_datatype", TENON_FLOAT32)
      .rule(rules::mel_weights);
}

}  // namespace tenon::math
