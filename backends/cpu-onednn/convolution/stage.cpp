// Follows a convolution's output through scalings and shifts by channel, a sum and activations.
#include "convolution/stage.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "image_operands.hpp"
#include "patterns.hpp"

namespace tenon::cpu::convolution {
namespace {

/// x * scale + shift, for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

bool is_real_constant(kit::Tensor value) { return value.is_constant() && is_real(value.dtype()); }

/// The constant's value for each channel of `image`, if it broadcasts along all the other axes.
std::optional<std::vector<double>> per_channel(kit::Node node, kit::Tensor constant, kit::Tensor image) {
  const std::int64_t channels = image.size(1);
  const std::int64_t channel_axis = constant.rank() - image.rank() + 1;
  if (!is_real_constant(constant) || constant.rank() > image.rank()) {
    return std::nullopt;
  }
  if (constant.count() == 1) {
    return std::vector<double>(channels, real_constant(node, constant).front());
  }
  if (channel_axis < 0 || constant.size(channel_axis) != channels || constant.count() != channels) {
    return std::nullopt;
  }
  const std::vector<float> values = real_constant(node, constant);
  return std::vector<double>(values.begin(), values.end());
}

std::optional<Affine> batch_norm_as_affine(kit::Node norm) {
  std::vector<std::vector<float>> operands;
  for (std::size_t index = 1; index <= 4; ++index) {
    if (!is_real_constant(norm.input(index))) {
      return std::nullopt;
    }
    operands.push_back(real_constant(norm, norm.input(index)));
  }
  Affine affine;
  for (std::size_t channel = 0; channel < operands[0].size(); ++channel) {
    const double variance = operands[3][channel];
    affine.scale.push_back(operands[0][channel] / std::sqrt(variance + norm.real("epsilon")));
    affine.shift.push_back(operands[1][channel] - operands[2][channel] * affine.scale.back());
  }
  return affine;
}

std::optional<Affine> as_affine(kit::Node node, kit::Tensor value) {
  if (is_inference_batch_norm(node)) {
    return batch_norm_as_affine(node);
  }
  const bool is_first = node && node.input(0) == value;
  if (!node.is("Add") && !node.is("Mul") && !(is_first && (node.is("Sub") || node.is("Div")))) {
    return std::nullopt;
  }
  std::optional<std::vector<double>> numbers = per_channel(node, other_input(node, value), value);
  if (!numbers) {
    return std::nullopt;
  }
  for (double& number : *numbers) {
    number = node.is("Sub") ? -number : number;
    number = node.is("Div") ? 1 / number : number;
  }
  if (node.is("Add") || node.is("Sub")) {
    return Affine{std::vector<double>(numbers->size(), 1), *numbers};
  }
  return Affine{*numbers, std::vector<double>(numbers->size(), 0)};
}

bool take_affine(const kit::Graph& graph, Stage& stage) {
  const kit::Node node = graph.sole_consumer(stage.output);
  const std::optional<Affine> affine = stage.output.size(1) > 0 ? as_affine(node, stage.output) : std::nullopt;
  if (!affine) {
    return false;
  }
  std::vector<float> scale = stage.recipe.scale;
  std::vector<float> shift = stage.recipe.shift;
  scale.resize(affine->scale.size(), 1);
  shift.resize(affine->scale.size(), 0);
  for (std::size_t channel = 0; channel < scale.size(); ++channel) {
    scale[channel] = static_cast<float>(scale[channel] * affine->scale[channel]);
    shift[channel] = static_cast<float>(shift[channel] * affine->scale[channel] + affine->shift[channel]);
    // Weights of both signs times infinity would add up to NaN where the model gives infinity.
    if (!std::isfinite(scale[channel])) {
      return false;
    }
  }
  stage.recipe.scale = std::move(scale);
  stage.recipe.shift = std::move(shift);
  stage.members.push_back(node);
  stage.output = node.output();
  return true;
}

bool take_sum(const kit::Graph& graph, Stage& stage) {
  const kit::Node node = graph.sole_consumer(stage.output);
  if (!node.is("Add") && !(node.is("Sum") && node.input_count() == 2)) {
    return false;
  }
  const kit::Tensor addend = other_input(node, stage.output);
  if (addend == stage.output || !node.same_shape(addend, stage.output)) {
    return false;
  }
  stage.addend = addend;
  stage.members.push_back(node);
  stage.output = node.output();
  return true;
}

void take_activations(const kit::Graph& graph, Stage& stage) {
  while (true) {
    std::optional<ActivationMatch> match = match_rounding(graph, stage.output);
    match = match ? match : match_activation(graph, stage.output);
    if (!match) {
      return;
    }
    stage.recipe.epilogue.append(*match);
    stage.members.insert(stage.members.end(), match->members.begin(), match->members.end());
    stage.output = stage.members.back().output();
  }
}

}  // namespace

std::optional<Stage> match_stage(const kit::Graph& graph, const Steps& steps, kit::Node conv) {
  if ((!conv.is("Conv") && !conv.is("ConvTranspose")) || !refuse_unless_images(conv).empty()) {
    return std::nullopt;
  }
  Stage stage{.members = {conv}, .output = conv.output()};
  stage.recipe = match_dequantized_weights(graph, steps, stage.members).value_or(Recipe());
  while (take_affine(graph, stage)) {
  }
  const bool adds_early = take_sum(graph, stage);
  take_activations(graph, stage);
  if (!adds_early && take_sum(graph, stage)) {
    stage.recipe.epilogue.adds_late = true;
    take_activations(graph, stage);
  }
  return stage;
}

}  // namespace tenon::cpu::convolution
