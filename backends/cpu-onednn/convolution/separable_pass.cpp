// Finds separable blocks, and gives each one kernel.
#include <algorithm>
#include <utility>

#include "convolution/kernels.hpp"
#include "convolution/operands.hpp"
#include "convolution/separable.hpp"
#include "convolution/stage.hpp"
#include "fusion_name.hpp"

namespace tenon::cpu::convolution {
namespace {

/// One convolution of a block.
struct Part {
  std::size_t member;
  Tail tail;
};

class SeparableKernel final : public kit::Kernel {
 public:
  SeparableKernel(kit::Node node, const std::vector<Part>& parts, std::size_t depthwise, const Backend& backend)
      : depthwise_(depthwise) {
    for (const Part& part : parts) {
      members_.push_back(part.member);
      layers_.emplace_back(node.member(part.member), part.tail, backend);
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    std::vector<Problem> problems;
    std::vector<Separable::Weights> weights;
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      Layer& layer = layers_[index];
      const Problem& problem = problems.emplace_back(layer.problem(preparation.member(members_[index])));
      const float* packed =
          index == depthwise_ ? layer.weights(*depthwise_method(problem)) : layer.weights(Direct(problem));
      weights.push_back({packed, layer.bias()});
    }
    take_input(preparation, problems.front());
    take_addend(preparation, problems.back().epilogue);
    make_image(preparation);

    Separable::Problems block{.depthwise = problems[depthwise_]};
    Separable::Tensors constants{.depthwise = weights[depthwise_]};
    if (depthwise_ > 0) {
      block.expansion = problems.front();
      constants.expansion = weights.front();
    }
    if (depthwise_ + 1 < layers_.size()) {
      block.projection = problems.back();
      constants.projection = weights.back();
    }
    const Separable separable(block);
    preparation.request_scratch(separable.scratch_bytes());
    return kit::prepared([separable, constants](const kit::Call& call) {
      Separable::Tensors tensors = constants;
      tensors.input = call.input(0).data<float>();
      tensors.addend = addend_of(call);
      tensors.output = call.output().data<float>();
      tensors.scratch = call.scratch();
      separable.run(call.host(), tensors);
    });
  }

 private:
  std::size_t depthwise_;
  std::vector<std::size_t> members_;
  std::vector<Layer> layers_;
};

std::optional<Stage> match_constant_stage(const kit::Graph& graph, kit::Node conv) {
  const bool fits = conv.is("Conv") && conv.input(0).rank() == 4 && Layer::has_constant_weights(conv);
  return fits ? match_stage(graph, conv) : std::nullopt;
}

bool is_depthwise(kit::Node conv) {
  const kit::Tensor weights = conv.input(1);
  return conv.integer("group") > 1 && weights.size(0) == conv.integer("group") && weights.size(1) == 1;
}

bool has_one_tap(kit::Node conv) { return conv.input(1).size(2) == 1 && conv.input(1).size(3) == 1; }

/// A wide convolution with a larger kernel has faster methods of its own, and rows that cost too much to repeat.
bool can_expand(kit::Node conv) {
  return conv.integer("group") == 1 && (has_one_tap(conv) || conv.input(1).size(1) < Direct::few_channels);
}

bool can_project(kit::Node conv) {
  const auto all_are = [&](const char* key, std::int64_t wanted) {
    return conv.has(key) &&
           std::ranges::all_of(conv.integers(key), [&](std::int64_t value) { return value == wanted; });
  };
  return conv.integer("group") == 1 && has_one_tap(conv) && conv.input(1).size(1) >= Direct::few_channels &&
         all_are("strides", 1) && all_are("pads", 0);
}

/// The stage that alone reads the output of this one.
std::optional<Stage> next_stage(const kit::Graph& graph, const Stage& stage) {
  return stage.addend ? std::nullopt : match_constant_stage(graph, graph.sole_consumer(stage.output()));
}

/// The block that starts at this node, or fewer than two stages.
std::vector<Stage> match_block(const kit::Graph& graph, kit::Node conv) {
  std::vector<Stage> stages;
  std::optional<Stage> stage = match_constant_stage(graph, conv);
  if (stage && can_expand(conv)) {
    stages.push_back(*stage);
    stage = next_stage(graph, *stage);
  }
  if (!stage || !is_depthwise(stage->conv())) {
    return {};
  }
  stages.push_back(*stage);
  stage = next_stage(graph, *stage);
  if (stage && can_project(stage->conv())) {
    stages.push_back(*stage);
  }
  return stages;
}

}  // namespace

void fuse_separable_blocks(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node conv) {
    const std::vector<Stage> stages = match_block(graph, conv);
    if (stages.size() < 2) {
      return;
    }
    kit::Fusion fusion{.inputs = {conv.input(0), {}, {}, stages.back().addend}, .outputs = {stages.back().output()}};
    std::vector<Part> parts;
    for (const Stage& stage : stages) {
      parts.push_back({fusion.members.size(), stage.tail});
      fusion.members.insert(fusion.members.end(), stage.members.begin(), stage.members.end());
    }
    fusion.name = joined_operators(fusion.members);
    fusion.steps.create = [parts, depthwise = is_depthwise(conv) ? 0 : 1](kit::Node node, void* backend) {
      return std::make_unique<SeparableKernel>(node, parts, depthwise, Backend::from(backend));
    };
    graph.fuse(std::move(fusion));
  });
}

}  // namespace tenon::cpu::convolution
