// Recognises scalings and shifts by channel, and composes them.
#include "channel_affine.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "image_operands.hpp"
#include "patterns.hpp"

namespace tenon::cpu {
namespace {

/// What one node does.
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
  if (!numbers || (node.is("Div") && !std::ranges::all_of(*numbers, has_exact_reciprocal))) {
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

std::optional<ChannelAffine> composed(ChannelAffine first, const Affine& second) {
  first.scale.resize(second.scale.size(), 1);
  first.shift.resize(second.scale.size(), 0);
  for (std::size_t channel = 0; channel < second.scale.size(); ++channel) {
    first.scale[channel] = static_cast<float>(first.scale[channel] * second.scale[channel]);
    first.shift[channel] = static_cast<float>(first.shift[channel] * second.scale[channel] + second.shift[channel]);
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
    const kit::Node node = graph.sole_consumer(value);
    const std::optional<Affine> next = as_affine(node, value);
    std::optional<ChannelAffine> both = next ? composed(affine, *next) : std::nullopt;
    if (!both) {
      break;
    }
    affine = std::move(*both);
    members.push_back(node);
    value = node.output();
  }
  return value;
}

}  // namespace tenon::cpu
