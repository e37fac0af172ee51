// Extends a stage to a separable block where its neighbours allow.
#include "convolution/block.hpp"

#include <algorithm>
#include <utility>

#include "convolution/direct.hpp"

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

Block extend_to_block(const kit::Graph& graph, const Codings& codings, const Taken& taken, Stage first) {
  Block block;
  block.stages.push_back(std::move(first));
  const auto extend = [&](bool (*fits)(const Stage&)) {
    const Stage& last = block.stages.back();
    std::optional<Stage> next =
        last.addend ? std::nullopt : match_stage(graph, codings, taken, graph.sole_consumer(last.output));
    if (next && fits(*next) && next->conv().input(0) == last.output) {
      block.stages.push_back(std::move(*next));
    }
  };
  if (can_expand(block.stages.back())) {
    extend(is_depthwise);
  }
  block.depthwise = block.stages.size() - 1;
  if (is_depthwise(block.stages.back())) {
    extend(can_project);
  }
  return block;
}

}  // namespace

std::vector<Block> find_blocks(const kit::Graph& graph) {
  const Codings codings = find_codings(graph);
  std::vector<Block> blocks;
  Taken taken;
  graph.for_each_node([&](kit::Node node) {
    if (std::optional<Stage> first = match_stage(graph, codings, taken, node)) {
      for (const Stage& stage : blocks.emplace_back(extend_to_block(graph, codings, taken, std::move(*first))).stages) {
        for (const kit::Node member : stage.members) {
          taken.insert(member.raw());
        }
      }
    }
  });
  return blocks;
}

}  // namespace tenon::cpu::convolution
