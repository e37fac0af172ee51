// QLinearConv and ConvInteger with constant weights.
#include "int8/parameters.hpp"
#include "layouts/image_operands.hpp"
#include "ops/convolution/kernels.hpp"
#include "ops/convolution/sized_layer.hpp"

namespace tenon::cpu::convolution {
namespace {

/// A float holds the sum of so many products of two 8-bit values exactly.
constexpr std::int64_t most_exact_terms = (1 << 24) / (255 * 255);
constexpr std::size_t zero_point_input = 2;

std::size_t weights_input(kit::Node node) { return node.is("QLinearConv") ? 3 : 1; }

/// For QLinearConv, the results are multiples of the output's scale.
std::optional<Recipe> integer_recipe(kit::Node node) {
  const kit::Tensor weights = node.input(weights_input(node));
  if (!weights.is_constant() || !is_8_bit(weights.dtype())) {
    return std::nullopt;
  }
  const std::int64_t channels = weights.size(0);
  const auto numbers = [&](std::size_t input) { return channel_numbers(node, node.input(input), channels); };
  const auto zero_points = numbers(weights_input(node) + 2);
  if (!zero_points) {
    return std::nullopt;
  }
  Recipe recipe{QuantizedWeights{0, weights_input(node), *zero_points, Quantization()},
                {std::vector<float>(channels, 1), std::vector<float>(channels, 0)}};
  if (node.is("ConvInteger")) {
    return recipe;
  }
  const auto input_scale = numbers(1);
  const auto weight_scale = numbers(4);
  const auto output_scale = numbers(6);
  const auto bias = numbers(8);
  if (!input_scale || !weight_scale || !output_scale || !bias) {
    return std::nullopt;
  }
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    recipe.affine.scale[channel] = (*input_scale)[channel] * (*weight_scale)[channel] / (*output_scale)[channel];
    recipe.affine.shift[channel] = recipe.affine.scale[channel] * (*bias)[channel];
  }
  return is_finite(recipe.affine.scale) ? std::optional(recipe) : std::nullopt;
}

Problem integer_problem(const kit::Preparation& preparation, const Layer& layer) {
  Problem problem = layer.problem(preparation);
  problem.has_fed_zero_point = true;
  problem.input_type = preparation.input(0).dtype();
  problem.output_type = preparation.output().dtype();
  return problem;
}

class PreparedIntegerConv final : public kit::Prepared {
 public:
  PreparedIntegerConv(const kit::Preparation& preparation, const Layer& layer)
      : layer_(layer, integer_problem(preparation, layer)) {
    const Problem& problem = layer_.problem();
    if (problem.output_type == DType::int32 && problem.choice.arithmetic != Arithmetic::int8 &&
        problem.windows.taps() * problem.group_inputs() > most_exact_terms) {
      kit::unsupported("the sums of these sizes would not be exact");
    }
    preparation.request_scratch(layer_.scratch_bytes());
    preparation.describe(problem.choice.text().c_str());
    preparation.skip_input(weights_input(preparation));
    want_channels_last(preparation, 0);
    make_channels_last(preparation);
  }

  void run(const kit::Call& call) const override {
    const Source input = integers_of(call.input(0), call.input(zero_point_input)).readable();
    const kit::Tensor result = call.output();
    const Target output =
        result.dtype() == DType::int32 ? Target(result.data(), DType::int32) : integers_of(result, call.input(7));
    layer_.run(call.host(), {input, layer_.weights(), {}, output, call.scratch()});
  }

 private:
  SizedLayer layer_;
};

class IntegerConv final : public kit::Kernel {
 public:
  IntegerConv(kit::Node node, const Backend& backend) : layer_(node, 0, integer_recipe(node).value(), backend) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    return std::make_unique<PreparedIntegerConv>(preparation, layer_);
  }

 private:
  Layer layer_;
};

kit::Refusal refuse_integer_conv(kit::Node node) {
  if (kit::Refusal refusal = refuse_unless_spatial(node); !refusal.empty()) {
    return refusal;
  }
  return integer_recipe(node) ? "" : "needs constant weights, finite constant scales and a constant bias";
}

}  // namespace

void add_integer_kernels(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* backend) {
    return std::make_unique<IntegerConv>(node, Backend::from(backend));
  };
  for (const char* op : {"QLinearConv", "ConvInteger"}) {
    registry.kernel(op, {.supports = refuse_integer_conv, .create = create});
  }
}

}  // namespace tenon::cpu::convolution
