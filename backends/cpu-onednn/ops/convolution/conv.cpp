// Binds a convolution's operands to the method that suits its sizes.
#include <algorithm>
#include <utility>

#include "base/scratch.hpp"
#include "ops/convolution/kernels.hpp"
#include "ops/convolution/operands.hpp"
#include "ops/convolution/sized_layer.hpp"

namespace tenon::cpu::convolution {
namespace {

class WithConstantWeights final : public kit::Prepared {
 public:
  WithConstantWeights(const kit::Preparation& preparation, const Layer& layer, const Problem& problem)
      : layer_(layer, problem), quantization_{problem.input_quantization, layer.recipe().output_quantization} {
    preparation.request_scratch(layer_.scratch_bytes());
    preparation.describe(layer_.problem().choice.text().c_str());
    for (const std::size_t input : {1, 2}) {
      if (preparation.input(input)) {
        preparation.skip_input(input);
      }
    }
  }

  void run(const kit::Call& call) const override {
    layer_.run(call.host(), operands_of(call, quantization_, layer_.weights(), call.scratch()));
  }

 private:
  SizedLayer layer_;
  OperandQuantization quantization_;
};

/// Packs the weights into scratch memory on every call. All its operands are float32.
class WithFedWeights final : public kit::Prepared {
 public:
  WithFedWeights(const kit::Preparation& preparation, const Layer& layer, const Problem& problem)
      : problem_(problem), method_(layer.choose_method(problem_)), layer_(&layer) {
    ScratchPlan scratch;
    packed_ = scratch.add(method_->packed_floats());
    bias_ = scratch.add(preparation.output().size(1) + bias_slack);
    method_scratch_ = scratch.add<std::byte>(static_cast<std::int64_t>(method_->scratch_bytes()));
    scratch.request(preparation);
    preparation.describe(problem_.choice.text().c_str());
  }

  void run(const kit::Call& call) const override {
    const std::span bias(bias_.in(call), call.output().size(1));
    const Filter filter = layer_->filter(call.input(1).data(), call.input(1).shape());
    method_->pack(call.host(), filter, packed_.in(call));
    layer_->fold_bias(call.input(2) ? call.input(2).data() : nullptr, bias);
    std::fill_n(bias.data() + bias.size(), bias_slack, 0.0F);
    const Operands operands = operands_of(call, {}, {packed_.in(call), bias.data()}, method_scratch_.in(call));
    if (problem_.transposed || !problem_.windows.reads_padding() ||
        is_finite({packed_.in(call), packed_.in(call) + method_->packed_floats()})) {
      method_->run(call.host(), operands);
    } else {
      run_on_padded_copy(call.host(), filter, operands);
    }
  }

 private:
  /// The methods skip the padding, which a weight that is not finite turns into NaN.
  void run_on_padded_copy(kit::Host host, const Filter& filter, Operands operands) const {
    const PaddedCopy copy(problem_.windows, problem_.inputs, problem_.channels_first);
    Problem padded = problem_;
    padded.windows = copy.windows();
    padded.channels_first = false;
    const Direct direct(padded);
    std::vector<float> input(padded.windows.batch * padded.windows.input_pixels() * padded.inputs);
    std::vector<float> packed(direct.packed_floats());
    const WeightBuffer scratch = allocate_weights(direct.scratch_bytes());
    copy.run(host, operands.input.floats(), input.data(), nullptr);
    direct.pack(host, filter, packed.data());
    direct.run(host,
               {input.data(), {packed.data(), operands.weights.bias}, operands.addend, operands.output, scratch.get()});
  }

  Problem problem_;
  std::unique_ptr<Method> method_;
  const Layer* layer_;
  ScratchArray<float> packed_;
  ScratchArray<float> bias_;
  ScratchArray<std::byte> method_scratch_;
};

class Conv final : public kit::Kernel {
 public:
  Conv(kit::Node node, const Recipe& recipe, const Backend& backend) : layer_(node, 0, recipe, backend) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    Problem problem = layer_.problem(preparation);
    take_input(preparation, problem);
    take_results(preparation, layer_.recipe(), problem);
    if (layer_.is_constant()) {
      return std::make_unique<WithConstantWeights>(preparation, layer_, problem);
    }
    return std::make_unique<WithFedWeights>(preparation, layer_, problem);
  }

 private:
  Layer layer_;
};

}  // namespace

kit::KernelSteps stage_steps(Recipe recipe) {
  return {
      .supports = refuse_unless_images,
      .create = [recipe = std::move(recipe)](
                    kit::Node node,
                    void* backend) { return std::make_unique<Conv>(node, recipe, Backend::from(backend)); },
  };
}

void add_kernels(kit::Registry& registry) {
  registry.kernel("Conv", stage_steps({}));
  registry.kernel("ConvTranspose", stage_steps({}));
}

}  // namespace tenon::cpu::convolution
