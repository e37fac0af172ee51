// The kernels that work on images without weights to pack.
#pragma once

#include "ops/channel_affine.hpp"
#include "simd/activation.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu::spatial {

void add_pool_kernels(kit::Registry& registry,
                      std::unique_ptr<kit::Prepared> (*prepare_8_bit)(const kit::Preparation&));
std::unique_ptr<kit::Prepared> prepare_max_pool_with_indices(const kit::Preparation& preparation);
void add_global_pool_kernels(kit::Registry& registry);
void add_normalization_kernels(kit::Registry& registry);
void add_lrn_kernel(kit::Registry& registry);
void add_resize_kernel(kit::Registry& registry);

/// What follows a normalisation in its fusion.
struct Tail {
  ChannelAffine affine;
  Activation activation;
};

/// For BatchNormalization, InstanceNormalization and GroupNormalization.
kit::Refusal refuse_channel_normalization(kit::Node node);
kit::KernelSteps normalization_steps(Tail tail);

}  // namespace tenon::cpu::spatial
