// Follows a convolution's output through scalings and shifts by channel, a residual and activations.
#include "passes/conv_stage.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "int8/parameters.hpp"
#include "layouts/image_operands.hpp"
#include "ops/convolution/direct.hpp"
#include "passes/affine_folding.hpp"
#include "passes/lookup_table.hpp"
#include "tenon/kit/epilogue.hpp"

namespace tenon::cpu::convolution {
namespace {

/// The nodes that belong to other stages.
using Taken = std::unordered_set<const tenon_node*>;

std::optional<Quantization> quantization_of(const kit::Graph& graph, kit::Tensor value) {
  return per_tensor_quantization(graph.producer(value), "DequantizeLinear");
}

/// If the weights are dequantized constants, takes the nodes that dequantize them and the bias.
void take_dequantized_weights(const kit::Graph& graph, Stage& stage) {
  const kit::Node conv = stage.conv();
  const kit::Node dequantizer = constant_dequantizer(graph, conv.input(1));
  const std::optional<ChannelQuantization> parameters = per_channel_quantization(dequantizer, 0);
  if (!conv.is("Conv") || conv.output().dtype() != DType::float32 || !parameters ||
      !is_8_bit(dequantizer.input(0).dtype())) {
    return;
  }
  std::vector<kit::Node> members{conv, dequantizer};
  if (const std::optional<std::vector<float>> bias =
          match_bias(graph, conv, conv.input(2), conv.input(1).size(0), members)) {
    stage.members = std::move(members);
    stage.recipe = {QuantizedWeights{1, 0, parameters->zero_points, quantization_of(graph, conv.input(0))},
                    {parameters->scales, *bias}};
  }
}

/// A fake quantization, with the table of whatever depends on its result alone.
std::optional<ActivationMatch> match_quantized_activation(const kit::Graph& graph, kit::Tensor value) {
  const std::optional<FakeQuantizeMatch> pair = match_fake_quantize(graph, value);
  if (!pair) {
    return std::nullopt;
  }
  ActivationMatch match{fake_quantize(pair->quantization), {pair->quantize, pair->dequantize}};
  if (const std::optional<TableMatch> rest = match_table(graph, pair->dequantize.output(), pair->quantization)) {
    match.activation = quantize_and_look_up(pair->quantization, rest->table);
    match.members.insert(match.members.end(), rest->members.begin(), rest->members.end());
  }
  return match;
}

/// Takes any activations, and one residual among them.
void take_stage_epilogue(const kit::Graph& graph, const Taken& taken, Stage& stage) {
  Epilogue& epilogue = stage.recipe.epilogue;
  while (true) {
    std::optional<ActivationMatch> match = match_quantized_activation(graph, stage.output);
    const std::optional<kit::EpilogueStep> step = kit::match_epilogue_step(graph, stage.output, 1);
    if (!match && step) {
      match = {activation_for(*step), step->members};
    }
    if (match && match->activation) {
      epilogue.append(match->activation);
    } else if (step && step->adds_residual() && !stage.addend && !taken.contains(step->node().raw())) {
      stage.addend = step->operand;
      // An addend that may be quantized is added in the cache, and not in registers.
      epilogue.combine = !epilogue.is_empty() || stage.writes_quantized() ? float_loop("Add") : nullptr;
    } else {
      return;
    }
    stage.members.insert(stage.members.end(), match->members.begin(), match->members.end());
    stage.output = stage.members.back().output();
    epilogue.quantization = quantization_of(graph, stage.output);
  }
}

/// Nothing unless the node is a convolution that this backend runs.
std::optional<Stage> match_stage(const kit::Graph& graph, const Taken& taken, kit::Node conv) {
  if ((!conv.is("Conv") && !conv.is("ConvTranspose")) || !refuse_unless_images(conv).empty() ||
      taken.contains(conv.raw())) {
    return std::nullopt;
  }
  Stage stage{.members = {conv}};
  take_dequantized_weights(graph, stage);
  stage.output = fold_channel_affines(graph, conv.output(), stage.recipe.affine, stage.members);
  take_stage_epilogue(graph, taken, stage);
  return stage;
}

bool has_kernel_per_channel(kit::Node conv) {
  const std::int64_t groups = conv.integer("group");
  return groups > 1 && conv.input(1).size(0) == groups && conv.input(1).size(1) == 1;
}

bool has_few_channels(kit::Node conv) { return conv.input(1).size(1) < Direct::few_channels; }

/// Whether the stage can be part of a separable block.
bool is_planar(const Stage& stage) {
  return stage.conv().is("Conv") && stage.conv().input(0).rank() == 4 && stage.has_constant_weights();
}

bool is_depthwise(const Stage& stage) { return is_planar(stage) && has_kernel_per_channel(stage.conv()); }

/// A wide convolution with a larger kernel has faster methods of its own, and rows that cost too much to repeat.
bool can_expand(const Stage& stage) {
  const kit::Node conv = stage.conv();
  return is_planar(stage) && conv.integer("group") == 1 &&
         (conv.input(1).size(2) * conv.input(1).size(3) == 1 || has_few_channels(conv));
}

bool can_project(const Stage& stage) {
  const kit::Node conv = stage.conv();
  const auto all_are = [&](const char* key, std::int64_t wanted) {
    return conv.has(key) &&
           std::ranges::all_of(conv.integers(key), [&](std::int64_t value) { return value == wanted; });
  };
  return can_expand(stage) && !has_few_channels(conv) && all_are("strides", 1) && all_are("pads", 0);
}

bool takes_bfloat16(const Stage& stage, const Backend& backend) {
  // Narrower layers have methods of their own, which compute in float32.
  constexpr std::int64_t fewest_channels = 16;
  constexpr std::int64_t many_rows = 1024;
  const kit::Node conv = stage.conv();
  const Recipe& recipe = stage.recipe;
  const kit::Tensor weights = conv.input(1);
  const bool has_quantized_input = recipe.quantized && recipe.quantized->input_quantization;
  if (!conv.is("Conv") || !stage.has_constant_weights() || has_quantized_input || recipe.decides_index ||
      weights.size(0) < fewest_channels ||
      (conv.integer("group") > 1 && weights.size(1) < fewest_channels && !has_kernel_per_channel(conv))) {
    return false;
  }
  const std::int64_t depth = weights.count() / weights.size(0);
  return backend.choose({stage.output.dtype(), many_rows, weights.size(0), depth}).uses_bfloat16();
}

StageBlock extend_to_block(const kit::Graph& graph, const Taken& taken, Stage first) {
  StageBlock block;
  block.stages.push_back(std::move(first));
  const auto extend = [&](bool (*fits)(const Stage&)) {
    const Stage& last = block.stages.back();
    std::optional<Stage> next =
        last.addend ? std::nullopt : match_stage(graph, taken, graph.sole_consumer(last.output));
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

bool Stage::has_constant_weights() const {
  return recipe.quantized || (conv().input(1).is_constant() && (!conv().input(2) || conv().input(2).is_constant()));
}

bool Stage::writes_quantized() const {
  return recipe.quantized && recipe.quantized->input_quantization && !has_kernel_per_channel(conv());
}

bool Stage::reads_quantized() const {
  return writes_quantized() && (conv().integer("group") > 1 || !has_few_channels(conv()));
}

bool Stage::reads_bfloat16(const Backend& backend) const {
  return takes_bfloat16(*this, backend) && (conv().integer("group") > 1 || !has_few_channels(conv()));
}

bool Stage::writes_bfloat16(const Backend& backend) const {
  return takes_bfloat16(*this, backend) &&
         (!has_kernel_per_channel(conv()) || (!addend && !recipe.epilogue.needs_finish()));
}

std::vector<StageBlock> find_blocks(const kit::Graph& graph) {
  std::vector<StageBlock> blocks;
  Taken taken;
  graph.for_each_node([&](kit::Node node) {
    if (std::optional<Stage> first = match_stage(graph, taken, node)) {
      for (const Stage& stage : blocks.emplace_back(extend_to_block(graph, taken, std::move(*first))).stages) {
        for (const kit::Node member : stage.members) {
          taken.insert(member.raw());
        }
      }
    }
  });
  return blocks;
}

}  // namespace tenon::cpu::convolution
