// Binds the members of a fused separable block to its schedule.
#include <deque>
#include <utility>

#include "ops/convolution/kernels.hpp"
#include "ops/convolution/operands.hpp"
#include "ops/convolution/separable.hpp"

namespace tenon::cpu::convolution {
namespace {

class SeparableKernel final : public kit::Kernel {
 public:
  SeparableKernel(kit::Node node, const std::vector<SeparableStage>& stages, std::size_t depthwise,
                  const Backend& backend)
      : depthwise_(depthwise) {
    for (const SeparableStage& stage : stages) {
      layers_.emplace_back(node, stage.member, stage.recipe, backend);
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    std::vector<Problem> problems;
    problems.reserve(layers_.size());
    for (const Layer& layer : layers_) {
      problems.push_back(layer.problem(preparation));
    }
    take_input(preparation, problems.front());
    take_addend(preparation, problems.back());
    const OperandQuantization quantization{problems.front().input_quantization, layers_.back().output_quantization()};
    make_values(preparation, quantization.output);

    Separable::Problems block{.depthwise = problems[depthwise_]};
    Separable::Tensors constants{.depthwise = layers_[depthwise_].weights(*depthwise_method(block.depthwise))};
    if (depthwise_ > 0) {
      block.expansion = problems.front();
      constants.expansion = layers_.front().weights(Direct(problems.front()));
    }
    if (depthwise_ + 1 < layers_.size()) {
      block.projection = problems.back();
      const Direct projection(problems.back());
      constants.projection = layers_.back().weights(projection);
      if (is_int8(projection.packing()) && block.depthwise.epilogue.quantization) {
        block.depthwise.epilogue.take_quantization();
      }
    }
    const Separable separable(block);
    preparation.request_scratch(separable.scratch_bytes());
    return kit::prepared([separable, constants, quantization](const kit::Call& call) {
      Separable::Tensors tensors = constants;
      const Operands operands = operands_of(call, quantization, {}, call.scratch());
      tensors.input = operands.input;
      tensors.addend = operands.addend;
      tensors.output = operands.output;
      tensors.scratch = operands.scratch;
      separable.run(call.host(), tensors);
    });
  }

 private:
  std::size_t depthwise_;
  std::deque<Layer> layers_;
};

}  // namespace

kit::KernelSteps separable_steps(std::vector<SeparableStage> stages, std::size_t depthwise) {
  return {.create = [stages = std::move(stages), depthwise](kit::Node node, void* backend) {
    return std::make_unique<SeparableKernel>(node, stages, depthwise, Backend::from(backend));
  }};
}

}  // namespace tenon::cpu::convolution
