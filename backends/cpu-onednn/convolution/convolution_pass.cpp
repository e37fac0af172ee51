// Finds stages and separable blocks, and gives each one kernel.
#include <algorithm>
#include <utility>

#include "convolution/direct.hpp"
#include "convolution/kernels.hpp"
#include "fusion_name.hpp"

namespace tenon::cpu::convolution {
namespace {

/// Whether the stage can be part of a separable block.
bool is_planar(const Stage& stage) {
  return stage.conv().is("Conv") && stage.conv().input(0).rank() == 4 && stage.has_constant_weights();
}

bool is_depthwise(const Stage& stage) {
  const std::int64_t groups = stage.conv().integer("group");
  const kit::Tensor weights = stage.conv().input(1);
  return is_planar(stage) && groups > 1 && weights.size(0) == groups && weights.size(1) == 1;
}

bool has_one_tap(kit::Node conv) { return conv.input(1).size(2) == 1 && conv.input(1).size(3) == 1; }
bool has_few_channels(kit::Node conv) { return conv.input(1).size(1) < Direct::few_channels; }

/// A wide convolution with a larger kernel has faster methods of its own, and rows that cost too much to repeat.
bool can_expand(const Stage& stage) {
  const kit::Node conv = stage.conv();
  return is_planar(stage) && conv.integer("group") == 1 && (has_one_tap(conv) || has_few_channels(conv));
}

bool can_project(const Stage& stage) {
  const kit::Node conv = stage.conv();
  const auto all_are = [&](const char* key, std::int64_t wanted) {
    return conv.has(key) &&
           std::ranges::all_of(conv.integers(key), [&](std::int64_t value) { return value == wanted; });
  };
  return can_expand(stage) && !has_few_channels(conv) && all_are("strides", 1) && all_are("pads", 0);
}

void fuse_from(const kit::Graph& graph, const Steps& steps, Stage first) {
  std::vector<Stage> stages{std::move(first)};
  const auto extend = [&](bool (*fits)(const Stage&)) {
    const Stage& last = stages.back();
    std::optional<Stage> next =
        last.addend ? std::nullopt : match_stage(graph, steps, graph.sole_consumer(last.output));
    if (next && fits(*next)) {
      stages.push_back(std::move(*next));
    }
  };
  if (can_expand(stages.back())) {
    extend(is_depthwise);
  }
  const std::size_t depthwise = stages.size() - 1;
  if (is_depthwise(stages.back())) {
    extend(can_project);
  }

  const kit::Node conv = stages.front().conv();
  kit::Fusion fusion{.inputs = {conv.input(0), {}, {}, stages.back().addend}, .outputs = {stages.back().output}};
  if (!stages.front().has_constant_weights()) {
    fusion.inputs[1] = conv.input(1);
    fusion.inputs[2] = conv.input(2);
  }
  for (const Stage& stage : stages) {
    fusion.members.insert(fusion.members.end(), stage.members.begin(), stage.members.end());
  }
  if (fusion.members.size() > 1) {
    fusion.name = joined_operators(fusion.members);
    fusion.steps = stages.size() > 1 ? separable_steps(stages, depthwise) : stage_steps(stages.front().recipe);
    graph.fuse(std::move(fusion));
  }
}

}  // namespace

void fuse_convolutions(const kit::Graph& graph) {
  const Steps steps = find_steps(graph);
  graph.for_each_node([&](kit::Node node) {
    if (std::optional<Stage> stage = match_stage(graph, steps, node)) {
      fuse_from(graph, steps, std::move(*stage));
    }
  });
}

}  // namespace tenon::cpu::convolution
