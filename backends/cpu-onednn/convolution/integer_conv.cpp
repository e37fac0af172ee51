// QLinearConv and ConvInteger with constant weights.
#include <algorithm>
#include <cmath>

#include "channels_last.hpp"
#include "convolution/direct.hpp"
#include "convolution/kernels.hpp"
#include "convolution/quantization.hpp"
#include "scratch.hpp"

namespace tenon::cpu::convolution {
namespace {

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
  Recipe recipe{QuantizedWeights{0, inputs.weights, *zero_points, Coding()}};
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

/// The codes of an operand, as so many steps of 1 from its zero point.
Target codes_in(kit::Tensor operand, kit::Tensor zero_point) {
  const bool has_sign = is_signed(operand.dtype());
  std::int32_t zero = 0;
  if (zero_point) {
    zero = has_sign ? std::int32_t{*zero_point.data<std::int8_t>()} : std::int32_t{*zero_point.data<std::uint8_t>()};
  }
  return {operand.data(), storage_of(operand.dtype()), coding_of(operand.dtype(), 1, zero)};
}

/// Where the method does not read or write codes, they pass through scratch memory as floats.
class PreparedIntegerConv final : public kit::Prepared {
 public:
  PreparedIntegerConv(const kit::Preparation& preparation, Layer& layer) : requantizes_(preparation.is("QLinearConv")) {
    Problem problem = layer.problem(preparation);
    reads_codes_ = Direct::reads_codes(problem);
    if (reads_codes_) {
      problem.input_storage = storage_of(preparation.input(0).dtype());
    }
    method_ = layer.choose_method(problem);
    writes_output_ = requantizes_ ? Direct::writes_codes(problem) : holds_integers(method_->packing());
    if (!requantizes_ && !writes_output_ && problem.windows.taps() * problem.group_inputs() > most_exact_terms) {
      kit::unsupported("the sums of these sizes would not be exact");
    }
    weights_ = layer.weights(*method_);
    if (!requantizes_) {
      weights_.code_scale = nullptr;
    }
    ScratchPlan scratch;
    centred_ = scratch.add(reads_codes_ ? 0 : preparation.input(0).count());
    sums_ = scratch.add(writes_output_ ? 0 : preparation.output().count());
    method_scratch_ = scratch.add<std::byte>(static_cast<std::int64_t>(method_->scratch_bytes()));
    scratch.request(preparation);
    preparation.skip_input(inputs_of(preparation).weights);
    want_channels_last(preparation, 0);
    make_channels_last(preparation);
  }

  void run(const kit::Call& call) const override {
    Source input = codes_in(call.input(0), call.input(inputs_of(call.node()).zero_point)).readable();
    if (!reads_codes_) {
      const Target centred(reinterpret_cast<std::byte*>(centred_.in(call)), Storage::floats, input.coding);
      copy_values(call.host(), input, centred, call.input(0).count());
      input = centred.readable();
    }
    const kit::Tensor result = call.output();
    const Target output = requantizes_ ? codes_in(result, call.input(7)) : result.data<float>();
    float* sums = sums_.in(call);
    method_->run(call.host(), {input, weights_, {}, writes_output_ ? output : sums, method_scratch_.in(call)});
    if (writes_output_) {
      return;
    }
    if (requantizes_) {
      copy_values(call.host(), sums, output, result.count());
    } else {
      std::transform(sums, sums + result.count(), result.data<std::int32_t>(),
                     [](float sum) { return static_cast<std::int32_t>(sum); });
    }
  }

 private:
  bool requantizes_;
  bool reads_codes_ = false;
  bool writes_output_ = false;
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
