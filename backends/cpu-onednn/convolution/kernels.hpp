// The convolution kernels and their pass.
#pragma once

#include <span>

#include "convolution/stage.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu::convolution {

/// Conv and ConvTranspose.
void add_kernels(kit::Registry& registry);
/// QLinearConv and ConvInteger.
void add_integer_kernels(kit::Registry& registry);

/// The kernel of one stage, whose inputs are those that operands.hpp describes.
kit::KernelSteps stage_steps(Recipe recipe);
/// The same for the stages of a separable block.
kit::KernelSteps separable_steps(std::span<const Stage> stages, std::size_t depthwise);

/// Fuses each convolution with the nodes of its stage, and each depthwise stage with those on either side of it.
void fuse_convolutions(const kit::Graph& graph);

}  // namespace tenon::cpu::convolution
