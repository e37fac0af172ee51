// Binds the members of a fused separable block to its schedule.
#include <deque>

#include "convolution/kernels.hpp"
#include "convolution/operands.hpp"
#include "convolution/separable.hpp"

namespace tenon::cpu::convolution {
namespace {

/// One convolution of a block.
struct Part {
  std::size_t member;
  Recipe recipe;
};

class SeparableKernel final : public kit::Kernel {
 public:
  SeparableKernel(kit::Node node, const std::vector<Part>& parts, std::size_t depthwise, const Backend& backend)
      : depthwise_(depthwise) {
    for (const Part& part : parts) {
      layers_.emplace_back(node, part.member, part.recipe, backend);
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
    const OperandCodings codings{problems.front().input_coding, layers_.back().output_coding()};
    make_values(preparation, codings.output);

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
      if (holds_integers(projection.packing()) && block.depthwise.epilogue.rounding) {
        block.depthwise.epilogue.take_rounding();
      }
    }
    const Separable separable(block);
    preparation.request_scratch(separable.scratch_bytes());
    return kit::prepared([separable, constants, codings](const kit::Call& call) {
      Separable::Tensors tensors = constants;
      const Operands operands = operands_of(call, codings, {}, call.scratch());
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

kit::KernelSteps separable_steps(std::span<const Stage> stages, std::size_t depthwise) {
  std::vector<Part> parts;
  std::size_t member = 0;
  for (const Stage& stage : stages) {
    parts.push_back({member, stage.recipe});
    member += stage.members.size();
  }
  return {.create = [parts, depthwise](kit::Node node, void* backend) {
    return std::make_unique<SeparableKernel>(node, parts, depthwise, Backend::from(backend));
  }};
}

}  // namespace tenon::cpu::convolution
