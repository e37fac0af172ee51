// The convolution kernels.
#pragma once

#include <vector>

#include "ops/convolution/layer.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu::convolution {

/// Conv and ConvTranspose.
void add_kernels(kit::Registry& registry);
/// QLinearConv and ConvInteger.
void add_integer_kernels(kit::Registry& registry);

/// The kernel of one fused convolution, whose inputs are those that operands.hpp describes.
kit::KernelSteps stage_steps(Recipe recipe);

struct SeparableStage {
  std::size_t member;  ///< Its convolution's place in the fusion.
  Recipe recipe;
};

/// The same for a separable block, of which the stage at `depthwise` is the depthwise one.
kit::KernelSteps separable_steps(std::vector<SeparableStage> stages, std::size_t depthwise);

}  // namespace tenon::cpu::convolution
