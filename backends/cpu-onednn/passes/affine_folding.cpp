// Recognises scalings and shifts by channel, and composes them.
#include "passes/affine_folding.hpp"

#include <cmath>
#include <optional>
#include <utility>

#include "layouts/image_operands.hpp"
#include "tenon/kit/epilogue.hpp"

namespace tenon::cpu {
namespace {

/// What one node does to one channel.
struct Affine {
  double scale = 1;
  double shift = 0;
};

bool is_float_constant(kit::Tensor value) { return value && value.is_constant() && is_float32_or_16(value.dtype()); }

std::optional<std::vector<Affine>> batch_norm_as_affine(kit::Node norm) {
  std::vector<std::vector<float>> operands;
  for (std::size_t index = 1; index <= 4; ++index) {
    if (!is_float_constant(norm.input(index))) {
      return std::nullopt;
    }
    operands.push_back(float_constant(norm, norm.input(index)));
  }
  std::vector<Affine> channels;
  for (std::size_t channel = 0; channel < operands[0].size(); ++channel) {
    const double scale = operands[0][channel] / std::sqrt(double{operands[3][channel]} + norm.real("epsilon"));
    channels.push_back({scale, operands[1][channel] - operands[2][channel] * scale});
  }
  return channels;
}

std::optional<std::vector<Affine>> as_affine(const kit::EpilogueStep& step) {
  using Kind = kit::EpilogueStep::Kind;
  if (is_inference_batch_norm(step.node())) {
    return batch_norm_as_affine(step.node());
  }
  if (!is_float_constant(step.operand) || step.extent == kit::EpilogueStep::Extent::full) {
    return std::nullopt;
  }
  std::vector<Affine> channels;
  for (const float number : float_constant(step.node(), step.operand)) {
    if (step.kind == Kind::add || step.kind == Kind::subtract) {
      channels.push_back({1, step.kind == Kind::add ? number : -number});
    } else if (const kit::Scaling scaling{number, step.kind == Kind::divide}; scaling.has_exact_factor()) {
      channels.push_back({scaling.factor(), 0});
    } else {
      return std::nullopt;
    }
  }
  channels.resize(step.output().size(1), Affine(channels.front()));
  return channels;
}

std::optional<ChannelAffine> composed(ChannelAffine first, const std::vector<Affine>& second) {
  first.scale.resize(second.size(), 1);
  first.shift.resize(second.size(), 0);
  for (std::size_t channel = 0; channel < second.size(); ++channel) {
    first.scale[channel] = static_cast<float>(first.scale[channel] * second[channel].scale);
    first.shift[channel] = static_cast<float>(first.shift[channel] * second[channel].scale + second[channel].shift);
    // With a huge factor in the weights, terms could overflow and add up to NaN where the model's sum does not.
    if (!(std::abs(first.scale[channel]) < 0x1p32F)) {
      return std::nullopt;
    }
  }
  return first;
}

}  // namespace

kit::Tensor fold_channel_affines(const kit::Graph& graph, kit::Tensor value, ChannelAffine& affine,
                                 std::vector<kit::Node>& members) {
  while (value.size(1) > 0) {
    const std::optional<kit::EpilogueStep> step = kit::match_epilogue_step(graph, value, 1);
    const std::optional<std::vector<Affine>> next = step ? as_affine(*step) : std::nullopt;
    std::optional<ChannelAffine> both = next ? composed(affine, *next) : std::nullopt;
    if (!both) {
      break;
    }
    affine = std::move(*both);
    members.push_back(step->node());
    value = step->output();
  }
  return value;
}

}  // namespace tenon::cpu
