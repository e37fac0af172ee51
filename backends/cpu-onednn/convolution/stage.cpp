// Follows a convolution's output through scalings and shifts by channel, a sum and activations.
#include "convolution/stage.hpp"

#include "codes/table.hpp"
#include "convolution/direct.hpp"
#include "image_operands.hpp"
#include "patterns.hpp"

namespace tenon::cpu::convolution {
namespace {

bool take_sum(const kit::Graph& graph, const Taken& taken, Stage& stage) {
  const kit::Node node = graph.sole_consumer(stage.output);
  if ((!node.is("Add") && !(node.is("Sum") && node.input_count() == 2)) || taken.contains(node.raw())) {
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

/// A rounding, with the table of whatever depends on its result alone.
std::optional<ActivationMatch> match_quantized(const kit::Graph& graph, kit::Tensor value) {
  const std::optional<RoundingMatch> rounding = match_rounding(graph, value);
  if (!rounding) {
    return std::nullopt;
  }
  ActivationMatch match{rounding_to(rounding->coding), {rounding->quantize, rounding->dequantize}};
  if (const std::optional<TableMatch> rest = match_table(graph, rounding->dequantize.output(), rounding->coding)) {
    match.activation = looking_up(rounding->coding, rest->table);
    match.members.insert(match.members.end(), rest->members.begin(), rest->members.end());
  }
  return match;
}

void take_activations(const kit::Graph& graph, const Codings& codings, Stage& stage) {
  while (true) {
    std::optional<ActivationMatch> match = match_quantized(graph, stage.output);
    match = match ? match : match_activation(graph, stage.output);
    if (!match) {
      return;
    }
    stage.recipe.epilogue.append(*match);
    stage.members.insert(stage.members.end(), match->members.begin(), match->members.end());
    stage.output = stage.members.back().output();
    const auto coding = codings.find(stage.output.raw());
    stage.recipe.epilogue.rounding = coding != codings.end() ? std::optional(coding->second) : std::nullopt;
  }
}

}  // namespace

bool Stage::writes_codes() const {
  const kit::Tensor weights = conv().input(1);
  const std::int64_t groups = conv().integer("group");
  return recipe.quantized && recipe.quantized->input_coding &&
         !(groups > 1 && weights.size(0) == groups && weights.size(1) == 1);
}

bool Stage::reads_codes() const {
  return writes_codes() && (conv().integer("group") > 1 || conv().input(1).size(1) >= Direct::few_channels);
}

std::optional<Stage> match_stage(const kit::Graph& graph, const Codings& codings, const Taken& taken, kit::Node conv) {
  if ((!conv.is("Conv") && !conv.is("ConvTranspose")) || !refuse_unless_images(conv).empty() ||
      taken.contains(conv.raw())) {
    return std::nullopt;
  }
  Stage stage{.members = {conv}, .output = conv.output()};
  stage.recipe = match_dequantized_weights(graph, codings, stage.members).value_or(Recipe());
  stage.output = fold_channel_affines(graph, stage.output, stage.recipe.affine, stage.members);
  // An addend that may be coded is added in the cache, and not in registers.
  const bool adds_early = !stage.writes_codes() && take_sum(graph, taken, stage);
  take_activations(graph, codings, stage);
  if (!adds_early && take_sum(graph, taken, stage)) {
    stage.recipe.epilogue.adds_late = true;
    stage.recipe.epilogue.rounding.reset();
    take_activations(graph, codings, stage);
  }
  return stage;
}

}  // namespace tenon::cpu::convolution
