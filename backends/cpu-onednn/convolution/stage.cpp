// Follows a convolution's output through scalings and shifts by channel, a sum and activations.
#include "convolution/stage.hpp"

#include "image_operands.hpp"
#include "patterns.hpp"

namespace tenon::cpu::convolution {
namespace {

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
  stage.output = fold_channel_affines(graph, stage.output, stage.recipe.affine, stage.members);
  const bool adds_early = take_sum(graph, stage);
  take_activations(graph, stage);
  if (!adds_early && take_sum(graph, stage)) {
    stage.recipe.epilogue.adds_late = true;
    take_activations(graph, stage);
  }
  return stage;
}

}  // namespace tenon::cpu::convolution
