// QLinearConv and ConvInteger with constant weights. Their inputs are centred as floats, which the methods take.
#include <algorithm>
#include <cmath>

#include "channels_last.hpp"
#include "convolution/direct.hpp"
#include "convolution/kernels.hpp"
#include "convolution/quantization.hpp"
#include "scratch.hpp"

namespace tenon::cpu::convolution {
namespace {

constexpr std::int64_t elements_per_thread = 32768;
/// A float holds the sum of so many products of two differences of codes exactly.
constexpr std::int64_t most_exact_terms = (1 << 24) / (255 * 255);

/// Where the two operators keep what they have in common.
struct Inputs {
  std::size_t zero_point;
  std::size_t weights;
  std::size_t weight_zero_point;
};

Inputs inputs_of(kit::Node node) { return node.is("QLinearConv") ? Inputs{2, 3, 5} : Inputs{2, 1, 3}; }

/// For QLinearConv, the results are in steps of the output's scale.
std::optional<Recipe> recipe_of(kit::Node node) {
  const Inputs inputs = inputs_of(node);
  const kit::Tensor weights = node.input(inputs.weights);
  if (!weights.is_constant() || !is_code(weights.dtype())) {
    return std::nullopt;
  }
  const auto numbers = [&](std::size_t input) { return channel_numbers(node, node.input(input), weights.size(0)); };
  const auto zero_points = numbers(inputs.weight_zero_point);
  if (!zero_points) {
    return std::nullopt;
  }
  Recipe recipe{QuantizedWeights{0, inputs.weights, *zero_points, 1, true}};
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
  for (std::size_t channel = 0; channel < bias->size(); ++channel) {
    const float scale = (*input_scale)[channel] * (*weight_scale)[channel] / (*output_scale)[channel];
    if (!std::isfinite(scale)) {
      return std::nullopt;
    }
    recipe.affine.scale.push_back(scale);
    recipe.affine.shift.push_back(scale * (*bias)[channel]);
  }
  return recipe;
}

float zero_point_of(kit::Tensor operand) {
  if (!operand) {
    return 0;
  }
  return is_signed(operand.dtype()) ? static_cast<float>(*operand.data<std::int8_t>())
                                    : static_cast<float>(*operand.data<std::uint8_t>());
}

/// Applies a loop, with a scale of 1, to arrays of two element types.
template <typename From, typename To>
void convert(kit::Host host, Loop loop, const From* source, To* target, std::int64_t count, float zero_point) {
  host.parallel_ranges(count, elements_per_thread, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    loop({{source + begin}, target + begin, end - begin, 1, zero_point});
  });
}

class PreparedIntegerConv final : public kit::Prepared {
 public:
  PreparedIntegerConv(const kit::Preparation& preparation, Layer& layer) : requantizes_(preparation.is("QLinearConv")) {
    const Problem problem = layer.problem(preparation);
    method_ = layer.choose_method(problem);
    keeps_integers_ = !requantizes_ && method_->packing() == Packing::code_panels;
    if (!requantizes_ && !keeps_integers_ && problem.windows.taps() * problem.group_inputs() > most_exact_terms) {
      kit::unsupported("the sums of these sizes would not be exact");
    }
    weights_ = layer.weights(*method_);
    if (keeps_integers_) {
      weights_.code_scale = nullptr;
    }
    ScratchPlan scratch;
    centred_ = scratch.add(preparation.input(0).count());
    sums_ = scratch.add(keeps_integers_ ? 0 : preparation.output().count());
    method_scratch_ = scratch.add<std::byte>(static_cast<std::int64_t>(method_->scratch_bytes()));
    scratch.request(preparation);
    preparation.skip_input(inputs_of(preparation).weights);
    want_channels_last(preparation, 0);
    make_channels_last(preparation);
  }

  void run(const kit::Call& call) const override {
    const kit::Tensor input = call.input(0);
    const kit::Tensor output = call.output();
    convert(call.host(), dequantize_loop(input.dtype()), input.data(), centred_.in(call), input.count(),
            zero_point_of(call.input(inputs_of(call.node()).zero_point)));
    float* sums = keeps_integers_ ? output.data<float>() : sums_.in(call);
    method_->run(call.host(), {centred_.in(call), weights_, nullptr, sums, method_scratch_.in(call)});
    if (requantizes_) {
      convert(call.host(), quantize_loop(output.dtype()), sums, output.data(), output.count(),
              zero_point_of(call.input(7)));
    } else if (!keeps_integers_) {
      std::transform(sums, sums + output.count(), output.data<std::int32_t>(),
                     [](float sum) { return static_cast<std::int32_t>(sum); });
    }
  }

 private:
  bool requantizes_;
  bool keeps_integers_ = false;
  std::unique_ptr<Method> method_;
  Weights weights_;
  ScratchArray<float> centred_;
  ScratchArray<float> sums_;
  ScratchArray<std::byte> method_scratch_;
};

class IntegerConv final : public kit::Kernel {
 public:
  IntegerConv(kit::Node node, const Backend& backend) : layer_(node, 0, recipe_of(node).value_or(Recipe()), backend) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    return std::make_unique<PreparedIntegerConv>(preparation, layer_);
  }

 private:
  Layer layer_;
};

kit::Refusal supports(kit::Node node) {
  if (node.input(0).rank() < 3 || node.input(0).rank() > 5) {
    return "takes one to three spatial axes";
  }
  return recipe_of(node) ? "" : "needs constant weights, finite constant scales and a constant bias";
}

}  // namespace

void add_integer_kernels(kit::Registry& registry) {
  const kit::KernelSteps steps{
      .supports = supports,
      .create = [](kit::Node node,
                   void* backend) { return std::make_unique<IntegerConv>(node, Backend::from(backend)); },
  };
  registry.kernel("QLinearConv", steps);
  registry.kernel("ConvInteger", steps);
}

}  // namespace tenon::cpu::convolution
