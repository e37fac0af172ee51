// Binds the members of a fused separable block to its schedule, or runs them in turn if oneDNN takes any of them.
#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "ops/convolution/kernels.hpp"
#include "ops/convolution/operands.hpp"
#include "ops/convolution/separable.hpp"
#include "ops/convolution/sized_layer.hpp"

namespace tenon::cpu::convolution {
namespace {

/// Names each different choice once.
void describe_choices(const kit::Preparation& preparation, const std::vector<Problem>& problems) {
  std::vector<std::string> texts;
  std::string all;
  for (const Problem& problem : problems) {
    if (std::string text = problem.choice.text(); std::ranges::count(texts, text) == 0) {
      all += (all.empty() ? "" : " + ") + text;
      texts.push_back(std::move(text));
    }
  }
  preparation.describe(all.c_str());
}

class LayersInTurn final : public kit::Prepared {
 public:
  LayersInTurn(const kit::Preparation& preparation, const std::deque<Layer>& layers, std::vector<Problem> problems,
               const OperandQuantization& quantization)
      : quantization_(quantization) {
    ScratchPlan scratch;
    std::size_t layer_bytes = 0;
    for (std::size_t index = 0; index < layers.size(); ++index) {
      Problem& problem = problems[index];
      if (index + 1 < layers.size()) {
        between_.push_back(
            scratch.add<std::byte>(static_cast<std::int64_t>(byte_size(problem.output_type, problem.output_count()))));
      }
      problem = layers_.emplace_back(layers[index], problem).problem();
      layer_bytes = std::max(layer_bytes, layers_.back().scratch_bytes());
    }
    layer_scratch_ = scratch.add<std::byte>(static_cast<std::int64_t>(layer_bytes));
    scratch.request(preparation);
    describe_choices(preparation, problems);
  }

  void run(const kit::Call& call) const override {
    const Operands block = operands_of(call, quantization_, {}, layer_scratch_.in(call));
    Source input = block.input;
    for (std::size_t index = 0; index < between_.size(); ++index) {
      const SizedLayer& layer = layers_[index];
      const Target output(between_[index].in(call), layer.problem().output_type);
      layer.run(call.host(), {input, layer.weights(), {}, output, block.scratch});
      input = {output.data, output.dtype, layers_[index + 1].problem().input_quantization.value_or(Quantization())};
    }
    layers_.back().run(call.host(), {input, layers_.back().weights(), block.addend, block.output, block.scratch});
  }

 private:
  OperandQuantization quantization_;
  std::vector<SizedLayer> layers_;
  std::vector<ScratchArray<std::byte>> between_;
  ScratchArray<std::byte> layer_scratch_;
};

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
    take_results(preparation, layers_.back().recipe(), problems.back());
    const OperandQuantization quantization{problems.front().input_quantization,
                                           layers_.back().recipe().output_quantization};
    choose_inner_types(problems);
    if (!runs_in_bands(problems)) {
      return std::make_unique<LayersInTurn>(preparation, layers_, std::move(problems), quantization);
    }
    describe_choices(preparation, problems);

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
  /// A value between two layers is bfloat16 if both compute in that type, and the first can write it so.
  void choose_inner_types(std::vector<Problem>& problems) const {
    for (std::size_t index = 0; index + 1 < problems.size(); ++index) {
      Problem& writer = problems[index];
      Problem& reader = problems[index + 1];
      const bool can_narrow =
          index != depthwise_ || writer.choice.uses_onednn() || depthwise_output_type(writer) == DType::bfloat16;
      if (writer.choice.uses_bfloat16() && reader.choice.uses_bfloat16() && can_narrow) {
        writer.output_type = reader.input_type = DType::bfloat16;
      }
    }
  }

  /// The schedule calls our own kernels, and converts none of their operands.
  bool runs_in_bands(const std::vector<Problem>& problems) const {
    const Problem& first = problems.front();
    const Problem& depthwise = problems[depthwise_];
    const bool reads_input = first.input_type == DType::float32 || !Direct::copies_input(first);
    const bool writes_output =
        depthwise.output_type == DType::float32 || depthwise.output_type == depthwise_output_type(depthwise);
    return reads_input && writes_output && depthwise.addend_type != DType::bfloat16 &&
           std::ranges::none_of(problems, [](const Problem& problem) { return problem.choice.uses_onednn(); });
  }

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
