// Fuses normalisations with the nodes before and after them.
#include <utility>

#include "int8/parameters.hpp"
#include "ops/rowwise/kernels.hpp"
#include "ops/spatial/kernels.hpp"
#include "passes/affine_folding.hpp"
#include "passes/passes.hpp"

namespace tenon::cpu {
namespace {

/// Exporters spell GroupNormalization as InstanceNormalization between a Reshape to [N, groups, -1] and one back.
void take_group_reshapes(const kit::Graph& graph, kit::Node norm, kit::Fusion& fusion) {
  const kit::Tensor groups = norm.input(0);
  const kit::Node split = graph.producer(groups);
  const kit::Node join = graph.sole_consumer(norm.output());
  if (!norm.is("InstanceNormalization") || !split.is("Reshape") || !join.is("Reshape") ||
      graph.sole_consumer(groups) != norm) {
    return;
  }
  const kit::Tensor images = split.input(0);
  if (images.rank() >= 2 && norm.same_shape(images, join.output()) && norm.same_size(images, 0, groups, 0) &&
      images.size(1) > 0 && groups.size(1) > 0 && images.size(1) % groups.size(1) == 0) {
    fusion.members.insert(fusion.members.end(), {split, join});
    fusion.inputs.front() = images;
    fusion.outputs.front() = join.output();
  }
}

/// Such readers are linear layers as a rule, which take the value quantized as their input or as their residual.
bool has_only_fused_readers(const kit::Graph& graph, kit::Tensor value) {
  for (std::size_t index = 0; index < graph.consumer_count(value); ++index) {
    if (graph.consumer(value, index)) {
      return false;
    }
  }
  return !value.is_result();
}

}  // namespace

void fuse_channel_normalizations(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node norm) {
    if (!spatial::refuse_channel_normalization(norm).empty()) {
      return;
    }
    kit::Fusion fusion{.members = {norm}, .outputs = {norm.output()}};
    for (std::size_t index = 0; index < norm.input_count(); ++index) {
      fusion.inputs.push_back(norm.input(index));
    }
    take_group_reshapes(graph, norm, fusion);
    spatial::Tail tail;
    kit::Tensor& output = fusion.outputs.front();
    output = fold_channel_affines(graph, output, tail.affine, fusion.members);
    if (const std::optional<ActivationMatch> match = match_activation(graph, output)) {
      tail.activation = match->activation;
      fusion.members.insert(fusion.members.end(), match->members.begin(), match->members.end());
      output = fusion.members.back().output();
    }
    if (fusion.members.size() > 1) {
      fusion.name = kit::fusion_name(fusion.members);
      fusion.steps = spatial::normalization_steps(std::move(tail));
      graph.fuse(std::move(fusion));
    }
  });
}

void fuse_residual_normalizations(const kit::Graph& graph) {
  const auto refusal_of = layer_normalization_steps().supports;
  graph.for_each_node([&](kit::Node node) {
    if ((!node.is("LayerNormalization") && !node.is("RMSNormalization")) || !refusal_of(node).empty() ||
        node.output(1) || node.output(2)) {
      return;
    }
    const kit::Tensor sum = node.input(0);
    const kit::Node add = graph.producer(sum);
    kit::Fusion fusion{.members = {node}, .inputs = {sum, node.input(1), node.input(2)}, .outputs = {node.output()}};
    NormalizationFusion form;
    form.adds = add.is("Add") && add.same_shape(add.input(0), sum) && add.same_shape(add.input(1), sum) &&
                node.input(1) != sum && node.input(2) != sum;
    if (form.adds) {
      fusion.members = {add, node};
      fusion.inputs = {add.input(0), node.input(1), node.input(2), add.input(1)};
      if (graph.sole_consumer(sum) != node) {
        fusion.outputs.push_back(sum);
      }
    }
    if (const auto rounding = match_fake_quantize(graph, node.output());
        rounding && has_only_fused_readers(graph, rounding->dequantize.output())) {
      form.quantization = rounding->quantization;
      fusion.members.insert(fusion.members.end(), {rounding->quantize, rounding->dequantize});
      fusion.outputs.front() = rounding->dequantize.output();
    }
    if (fusion.members.size() > 1) {
      fusion.name = kit::fusion_name(fusion.members);
      fusion.steps.prepare = layer_normalization_steps(form).prepare;
      graph.fuse(std::move(fusion));
    }
  });
}

}  // namespace tenon::cpu
